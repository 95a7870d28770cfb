//! Public recordings, as they stand.

use crate::support::{Scratch, outside};

const COMBINE: &str = "--names lon,lat,flow,time,interval,distance,swath,moisture,status,pass,serial,field,load,grain,variety --time time";

#[test]
#[ignore = "needs the public recordings in DESILT_DATA"]
fn every_recording_is_cleaned_with_no_row_lost_and_few_values_changed() {
    for (name, flags, rows) in [
        ("tractor_case2_head.csv", "--time timestamps", 7000),
        ("tractor_case3_head.csv", "--time timestamps", 7000),
        ("yieldcleanr_sample3.txt", COMBINE, 31_815),
        ("gartner.corn.txt", "--time time", 4949),
        ("area2_yield_ISO-8859-1.csv", "", 1543),
        ("skab_valve1_0.csv", "--time datetime", 1147),
        ("nab_machine_temperature_system_failure.csv", "--time timestamp", 22_695),
        ("nab_speed_6005.csv", "--time timestamp", 2500),
        ("atlas_whole_season_tx_435.csv", "--time TIME --columns X,Y", 1499),
        ("bus_route14_outbound.csv", "--key vehicle_id --time timestamp", 1533),
    ] {
        let (scratch, path) = (Scratch::new(), outside(&format!("data/sensors/{name}")));
        scratch.ok(&format!("clean {path} {flags} --strict -o out --summary summary.json"));
        let summary = scratch.json("summary.json");
        assert_eq!([&summary["rows_in"], &summary["rows_out"]], [rows, rows], "{name}");
        let values = rows * summary["columns"].as_array().unwrap().len() as u64;
        assert!(summary["values_repaired"].as_u64().unwrap() < values / 50, "{name}: {summary}");
    }
}
