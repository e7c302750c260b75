//! Checks on the real model, which take minutes.

use crate::support::{Project, number, shared};

#[test]
#[ignore = "trains the real DistilBERT three times: make test-long"]
fn distilbert_reaches_three_quarters_on_640_rows_of_ag_news() {
    let mut project = Project::new(&format!(
        "parameters: {{model: distilbert/distilbert-base-uncased, dataset: {:?}, subset: first, train_limit: 640, eval_limit: 400,
           batch_size: 32, max_length: 128, epochs: 1, learning_rate: 5e-5}}\nrepeats: 3",
        shared("data/ag_news")
    ));
    project.use_the_real_hub();
    project.run(&[], 0);
    println!("{}", project.vbsweep(&["collect"]).exits(0).stdout);
    let rows = project.rows();
    let mut accuracies: Vec<f64> = rows.iter().map(|row| number(row, "accuracy")).collect();
    accuracies.sort_by(f64::total_cmp);
    assert!(accuracies[1] >= 0.75, "{accuracies:?}");
    assert!(rows.iter().all(|row| number(row, "duration_s") > 0.0
        && number(row, "energy_wh") > 0.0
        && row["energy_basis"] == "modelled"));
}
