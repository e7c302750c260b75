//! The manual says what the program does.

use crate::support::{Project, repository};

fn page(name: &str) -> String {
    std::fs::read_to_string(repository(name)).unwrap()
}

#[test]
fn the_table_of_parameters_is_the_programs_own() {
    let table = Project::new("").vbsweep(&["parameters"]).exits(0).stdout;
    assert!(
        page("docs/parameters.md").contains(&table),
        "paste the output of `vbsweep parameters`"
    );
}

#[test]
fn every_grid_in_the_manual_is_accepted() {
    let pages = ["README.md", "docs/grids.md"].map(page).concat();
    let blocks = pages.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let grids: Vec<&str> = blocks.filter(|block| block.starts_with("name:")).collect();
    assert!(grids.len() >= 3);
    for grid in grids {
        Project::new(grid).vbsweep(&["plan", "grid.yaml"]).exits(0);
    }
}

#[test]
fn every_column_is_explained() {
    let project = Project::with_script("", "[1]", "");
    project.vbsweep(&["generate", "grid.yaml"]).exits(0);
    let (row, manual) = (project.rows().remove(0), page("docs/results.md"));
    let unexplained: Vec<&String> = row
        .as_object()
        .unwrap()
        .keys()
        .filter(|name| *name != "x" && !manual.contains(&format!("`{name}`")))
        .collect();
    assert!(unexplained.is_empty(), "{unexplained:?}");
}
