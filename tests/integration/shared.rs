//! Real files that the project may not ship.

use crate::support::{Project, column, shared, tiny_grid};

#[test]
#[ignore = "needs the shared data: make test-shared"]
fn every_row_of_the_real_files_is_read() {
    let (news, scores) =
        (shared("data/ag_news"), shared("data/vulnerabilities/vulnerabilities.csv"));
    let (original, with_header) = (news.join("test.csv"), news.join("test_text_label.csv"));
    let datasets = format!(
        "[{news:?}, {{train: {original:?}, eval: {with_header:?}}}, {{train: {scores:?}, eval: {scores:?}, labels: cvss}}]"
    );
    let project = Project::new(&tiny_grid(
        "batch_size: 1, epochs: 1",
        &format!("matrix: {{dataset: {datasets}}}"),
    ));
    assert_eq!(
        column(&project.vbsweep(&["plan", "grid.yaml", "--json"]).exits(0).json(), "steps"),
        "14425 7600 10000"
    );
}

#[cfg(feature = "train")]
#[test]
#[ignore = "needs the shared data: make test-shared"]
fn both_forms_of_ag_news_train_alike() {
    let forms = ["test.csv", "test_text_label.csv"]
        .map(|name| format!("{{train: {0:?}, eval: {0:?}}}", shared("data/ag_news").join(name)));
    let rows = Project::new(&tiny_grid(
        "train_limit: 400, epochs: 1",
        &format!("matrix: {{dataset: [{}]}}", forms.join(", ")),
    ))
    .run(&[], 0);
    assert_eq!(column(&rows[..1], "eval_loss"), column(&rows[1..], "eval_loss"));
}
