//! Runs every recipe of the manual on its own sample rows.

use std::fs;
use std::path::Path;

use crate::support::{REPOSITORY, Sandbox};

#[test]
fn every_recipe_gives_the_rows_that_it_shows() {
    let page = fs::read_to_string(Path::new(REPOSITORY).join("docs/recipes.md")).unwrap();
    let recipes: Vec<&str> = page.split("\n## ").skip(1).collect();
    assert!(recipes.len() >= 3);
    for recipe in recipes {
        let blocks =
            recipe.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1);
        let [transformer, before, after] = blocks.collect::<Vec<_>>()[..] else {
            panic!("three blocks in {recipe}")
        };
        let sandbox = Sandbox::new();
        sandbox.write("in.csv", before);
        let job = sandbox.run(["copy", "in.csv", "out.csv", "--print-job"]).success().stdout;
        sandbox.write(
            "job.json",
            job.replace("\"writer\":", &format!("\"transformer\": [{transformer}], \"writer\":")),
        );
        sandbox.run(["run", "job.json", "-D", "day=2031-01-02"]).success().never_says("warning");
        assert_eq!(sandbox.text("out.csv"), after, "{recipe}");
    }
}
