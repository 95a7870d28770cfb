//! The cleaning methods by name, with their flags.

use clap::ValueEnum;
use desilt_core::{Error, Result};
use desilt_series::{Adaptive, InvalidSetting, Order, SeriesMethod, Variance};

use super::reference::PastVariances;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Method {
    /// Repairs what leaves a series and comes back; needs no settings
    #[default]
    Adaptive,
    /// Window variance, candidates and iterative AR/ARX repair, as published
    Variance,
}

impl Method {
    pub fn name(self) -> String {
        self.to_possible_value().map_or(String::new(), |value| value.get_name().to_owned())
    }
}

/// Something to do with a method, whichever it is.
pub(crate) trait WithMethod {
    type Output;

    fn with(self, method: impl SeriesMethod) -> Self::Output;
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct MethodFlags {
    /// How to find and repair bad values
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = "Cleaning")]
    pub method: Method,

    /// Above 1 repairs more, and changes more good values [default: 1]
    #[arg(long, value_name = "S", allow_negative_numbers = true, help_heading = "The adaptive method")]
    pub sensitivity: Option<f64>,

    /// The most bad values in a row to repair; 1 spares short real pulses [default: 10]
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "The adaptive method")]
    pub max_run: Option<usize>,

    /// The values in a window [default: 100]
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "The variance method")]
    pub window: Option<usize>,

    /// The order of the autoregressive model, or `auto` [default: 4]
    #[arg(long, value_name = "N", value_parser = parse_order, help_heading = "The variance method")]
    pub order: Option<Order>,

    /// A repair is final once two estimates differ by less [default: 0.1]
    #[arg(long, value_name = "T", allow_negative_numbers = true, help_heading = "The variance method")]
    pub tolerance: Option<f64>,

    /// The greatest variance that a window may have
    #[arg(long, value_name = "V", allow_negative_numbers = true, conflicts_with_all = ["lambda", "reference"], help_heading = "The variance method")]
    pub variance: Option<f64>,

    /// Or that limit as a multiple of past variance [default: 1.2]
    #[arg(long, value_name = "L", allow_negative_numbers = true, help_heading = "The variance method")]
    pub lambda: Option<f64>,

    /// Good past data, with the same columns [default: each series' first window]
    #[arg(long, value_name = "FILE", help_heading = "The variance method")]
    pub reference: Option<String>,
}

fn parse_order(text: &str) -> Result<Order, &'static str> {
    let auto = text.trim().eq_ignore_ascii_case("auto").then_some(Order::Auto);
    auto.or_else(|| text.trim().parse().ok().map(Order::Fixed)).ok_or("write a whole number, or `auto`")
}

impl MethodFlags {
    pub fn reference(&self) -> Option<&str> {
        self.reference.as_deref().filter(|_| self.method == Method::Variance)
    }

    /// The flags that were given, each with its method.
    fn given(&self) -> impl Iterator<Item = (Method, &'static str, String)> {
        let order = |order| if let Order::Fixed(order) = order { order.to_string() } else { "auto".to_owned() };
        let all = [
            (Method::Adaptive, "--sensitivity", self.sensitivity.map(|value| value.to_string())),
            (Method::Adaptive, "--max-run", self.max_run.map(|value| value.to_string())),
            (Method::Variance, "--window", self.window.map(|value| value.to_string())),
            (Method::Variance, "--order", self.order.map(order)),
            (Method::Variance, "--tolerance", self.tolerance.map(|value| value.to_string())),
            (Method::Variance, "--variance", self.variance.map(|value| value.to_string())),
            (Method::Variance, "--lambda", self.lambda.map(|value| value.to_string())),
            (Method::Variance, "--reference", self.reference.clone()),
        ];
        all.into_iter().filter_map(|(method, flag, value)| Some((method, flag, value?)))
    }

    pub fn settings(&self) -> Vec<(&'static str, String)> {
        [("--method", self.method.name())]
            .into_iter()
            .chain(self.given().map(|(_, flag, value)| (flag, value)))
            .collect()
    }

    pub fn build<W: WithMethod>(&self, past: Option<PastVariances>, then: W) -> Result<W::Output> {
        if let Some((method, flag, _)) = self.given().find(|(method, ..)| *method != self.method) {
            return Err(Error::usage(format!("{flag} is for --method {}, not {}", method.name(), self.method.name())));
        }
        Ok(match self.method {
            Method::Adaptive => {
                let mut builder = Adaptive::builder();
                builder = self.sensitivity.into_iter().fold(builder, |builder, value| builder.sensitivity(value));
                builder = self.max_run.into_iter().fold(builder, |builder, value| builder.max_run(value));
                then.with(builder.build().map_err(refusal)?)
            }
            Method::Variance => {
                let mut builder = Variance::builder();
                builder = self.window.into_iter().fold(builder, |builder, value| builder.window(value));
                builder = self.order.into_iter().fold(builder, |builder, value| builder.order(value));
                builder = self.tolerance.into_iter().fold(builder, |builder, value| builder.tolerance(value));
                builder = self.variance.into_iter().fold(builder, |builder, value| builder.variance(value));
                builder = self.lambda.into_iter().fold(builder, |builder, value| builder.lambda(value));
                if let Some(past) = past {
                    builder = builder.past_variance(move |key, column| past.get(key, column));
                }
                then.with(builder.build().map_err(refusal)?)
            }
        })
    }
}

fn refusal(invalid: InvalidSetting) -> Error {
    let setting = invalid.setting();
    Error::usage(invalid.to_string().replacen(setting, &format!("--{}", setting.replace('_', "-")), 1))
}
