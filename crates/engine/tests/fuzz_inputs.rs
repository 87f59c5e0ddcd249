mod parsers;

#[test]
fn each_seed_and_finding_passes() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parsers/inputs");
    let inputs = std::fs::read_dir(folder).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
    assert!(inputs.map(|input| parsers::exercise(&input)).count() > 10);
}
