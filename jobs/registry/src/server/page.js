// Every value from the server reaches the page through `append`, and so as text.
"use strict";

const RADIUS = 175;
const PAGE = 50;
const byId = (id) => document.getElementById(id);

function make(tag, attributes, ...children) {
  const isShape = ["path", "circle", "text", "title"].includes(tag);
  const element = isShape ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children);
  return element;
}

const row = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
const colour = (node) => `hsl(${(node * 137.5 + 205) % 360} 55% 55%)`;
const turn = (id) => parseInt(id.slice(0, 8), 16) / 2 ** 32;
const point = (share, radius) => [radius * Math.sin(2 * Math.PI * share), -radius * Math.cos(2 * Math.PI * share)];

async function get(path) {
  const token = byId("token").value;
  const response = await fetch(`v1/${path}`, { headers: token ? { Authorization: `Bearer ${token}` } : {} });
  const body = await response.json();
  byId("login").hidden &&= response.status !== 401;
  if (!response.ok) throw new Error(body.error);
  return body;
}

const attempt = (work) =>
  work().then(
    () => byId("trouble").replaceChildren(),
    (error) => byId("trouble").replaceChildren(error.message),
  );

async function showRing() {
  const { nodes, under_replicated, closed } = await get("ring");
  const entries = nodes.reduce((sum, node) => sum + node.keys, 0);
  const health = !closed ? "the ring is mending" : `${under_replicated.toLocaleString()} under-replicated`;
  byId("state").replaceChildren(`${entries.toLocaleString()} entries on ${nodes.length} nodes; ${health}`);

  // A position owns the arc that ends at it.
  const positions = nodes.flatMap((node) => node.positions.map((id) => [turn(id), node.id])).sort((a, b) => a[0] - b[0]);
  const arc = ([end, node], index) => {
    const d = `M${point(positions.at(index - 1)[0], RADIUS)} A${RADIUS},${RADIUS} 0 0 1 ${point(end, RADIUS)}`;
    return make("path", { d, fill: "none", stroke: colour(node), "stroke-width": 18 }, make("title", {}, `node ${node}`));
  };
  byId("arcs").replaceChildren(...positions.map(arc));

  const most = Math.max(1, ...nodes.map((node) => node.keys));
  const load = ({ id, keys, stored }) => {
    const bar = make("div", { class: "bar", style: `width:${2 + (200 * keys) / most}px;background:${colour(id)}` });
    return row("td", [id, keys.toLocaleString(), stored.toLocaleString(), bar]);
  };
  byId("nodes").replaceChildren(row("th", ["node", "owns", "holds", ""]), ...nodes.map(load));
}

async function showRoute(key) {
  const { route, owner } = await get(`route/${key}`);
  // The last hops are close together, so the earlier ones lie further in.
  const step = Math.min(34, 130 / route.length);
  const places = route.map(({ position }, index) => point(turn(position), RADIUS - 22 - step * (route.length - 1 - index)));
  const bend = (from, to) => from.map((own, axis) => (own + to[axis]) / 2.1);
  const lines = places.slice(1).map((to, index) => make("path", { class: "hop", d: `M${places[index]} Q${bend(places[index], to)} ${to}` }));
  const marks = places.flatMap(([x, y], index) => [
    make("circle", { cx: x, cy: y, r: 10, fill: colour(route[index].node), stroke: "white" }),
    make("text", { x, y }, route[index].node),
  ]);
  byId("hops").replaceChildren(...lines, ...marks);
  byId("route").replaceChildren(`${key}: through nodes ${route.map(({ node }) => node).join(" → ")}. Node ${owner} owns it.`);
}

async function search(after) {
  const menus = [...byId("search").querySelectorAll("select")];
  const given = menus.filter((menu) => menu.value).map((menu) => [menu.name, menu.value]);
  const { results, next } = await get(`query?${new URLSearchParams([...given, ["limit", PAGE], ...(after ? [["after", after]] : [])])}`);
  if (!after) byId("results").replaceChildren(row("th", [...menus.map((menu) => menu.name), "provider", "url", ""]));
  for (const { key, description, provider, url } of results) {
    const button = make("button", { type: "button" }, "route");
    button.onclick = () => attempt(() => showRoute(key));
    byId("results").append(row("td", [...menus.map((menu) => description[menu.name]), provider, url, button]));
  }
  byId("count").replaceChildren(results.length || after ? "" : "Nothing fits.");
  byId("more").hidden = !next;
  byId("more").onclick = () => attempt(() => search(next));
  if (results.length && !after) await showRoute(results[0].key);
}

async function start() {
  const menu = ({ name, values }) => {
    const options = values.map((value) => make("option", { value }, value));
    return make("label", {}, `${name} `, make("select", { name }, make("option", { value: "" }, "any"), ...options));
  };
  byId("search").replaceChildren(...(await get("schema")).attributes.map(menu));
  await Promise.all([showRing(), search()]);
}

byId("search").onchange = () => attempt(search);
byId("token").onchange = () => attempt(start);
attempt(start);
setInterval(() => attempt(showRing), 2000);
