// Asks for the job's status once a second, and draws it. All of the job's text goes in as text nodes.
"use strict";

const BOX = { width: 190, height: 52, across: 44, down: 14 };
const LISTS = { Repairs: "Latest repairs: row, key, time, column, raw, repaired, reason", Outputs: "Latest output", Rejects: "Latest rows set aside" };

const whole = (number) => Math.round(number).toLocaleString("en");

function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

function span(seconds) {
  const [unit, length] = [["days", 86400], ["h", 3600], ["min", 60]].find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${(seconds / length).toFixed(1)} ${unit}`;
}

function html(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children);
  return element;
}

// Each step stands one column to the right of the last that it reads from.
function drawGraph(steps, rates) {
  const [places, filled, shapes] = [[], [], []];
  steps.forEach((step, index) => {
    const column = Math.max(-1, ...step.inputs.map((input) => places[input].column)) + 1;
    filled[column] = (filled[column] ?? 0) + 1;
    const [x, y] = [1 + column * (BOX.width + BOX.across), 1 + (filled[column] - 1) * (BOX.height + BOX.down)];
    places.push({ column, x, y });
    for (const from of step.inputs.map((input) => places[input])) {
      const [start, end] = [from.y + BOX.height / 2, y + BOX.height / 2];
      const bend = x - BOX.across / 2;
      shapes.unshift(svg("path", { d: `M${from.x + BOX.width} ${start} H${x - BOX.across} C${bend} ${start} ${bend} ${end} ${x} ${end} l-6 -4 m6 4 l-6 4` }));
    }
    const [middle, name] = [x + BOX.width / 2, step.name.length > 22 ? `${step.name.slice(0, 8)}…${step.name.slice(-13)}` : step.name];
    shapes.push(
      svg("rect", { x, y, width: BOX.width, height: BOX.height, rx: 6 }, svg("title", {}, step.name)),
      svg("text", { x: middle, y: y + 22, class: "name" }, name),
      svg("text", { x: middle, y: y + 40 }, `${rates[index]} rows a second`),
    );
  });
  const graph = document.getElementById("graph");
  graph.setAttribute("width", Math.max(0, filled.length * (BOX.width + BOX.across) - BOX.across + 2));
  graph.setAttribute("height", Math.max(0, ...filled) * (BOX.height + BOX.down));
  graph.replaceChildren(...shapes);
}

function facts({ counts, checkpoints, newest, now }) {
  const named = { rows_in: "rows read", rows_out: "rows written", rows_rejected: "rows set aside", values_repaired: "values repaired", matches: "matches" };
  const shown = Object.entries(named).filter(([name]) => name in counts || name.startsWith("rows")).map(([name, label]) => [label, whole(counts[name] ?? 0)]);
  // A smaller number is a count of seconds, and no date.
  if (newest > 5e8) shown.push(["newest row, by the clock", newest > now ? `in ${span(newest - now)}` : `${span(now - newest)} ago`]);
  if (checkpoints.stored) shown.push([`checkpoint ${checkpoints.stored}, ${size(checkpoints.bytes)}`, `${span(now - checkpoints.at)} ago`]);
  return shown.map(([label, value]) => html("div", html("dt", label), html("dd", value)));
}

function draw(status, before) {
  const rate = (step, index) => (before?.steps[index] ? whole((step.rows - before.steps[index].rows) / (status.now - before.now)) : "–");
  const rates = status.steps.map(rate);
  document.getElementById("state").textContent = status.steps.length ? "Running." : "Waiting for the first rows.";
  document.getElementById("facts").replaceChildren(...facts(status));
  drawGraph(status.steps, rates);
  const cells = (step, index) => [
    step.name, rates[index], whole(step.rows), whole(step.waiting_rows), size(step.backlog_bytes),
    step.keys ? whole(step.keys) : "–", step.state_bytes ? size(step.state_bytes) : "–", step.lag === null ? "–" : span(step.lag),
  ];
  document.getElementById("steps").replaceChildren(...status.steps.map((step, index) => html("tr", ...cells(step, index).map((cell) => html("td", cell)))));
  const lists = Object.entries(LISTS).filter(([kind]) => status.latest[kind]);
  document.getElementById("latest").replaceChildren(...lists.map(([kind, title]) => html("section", html("h2", title), html("pre", status.latest[kind].join("\n")))));
}

async function follow(before) {
  const status = await fetch("status").then((answer) => answer.json()).catch(() => null);
  if (status) draw(status, before);
  else document.getElementById("state").textContent = "The job has ended, or cannot be reached. These are its last figures.";
  setTimeout(follow, 1000, status);
}

follow();
