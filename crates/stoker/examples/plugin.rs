//! An editor that hosts a plug-in. The plug-in is a component: it gets a host function and a host resource, and can reach
//! nothing else.
//!
//! ```sh
//! cargo run --features component --example plugin
//! ```

use stoker::component::{Component, ComponentType, Lift, Linker, Resource, ResourceTable, ResourceType, WasmStr};
use stoker::{Caller, Config, Engine, Result, Store};

/// In a real host this would be a file that a toolchain has built, from `Component::from_file`.
const PLUGIN: &str = include_str!("plugin.wat");

#[derive(Default)]
struct Editor {
    documents: ResourceTable,
    log: Vec<String>,
}

struct Document(String);

#[derive(ComponentType, Lift, Debug, PartialEq)]
struct Report {
    bytes: u32,
    lines: u32,
}

fn linker() -> Linker<Editor> {
    let mut linker = Linker::new();
    linker
        .instance("example:editor/host@1.0.0")
        .resource("document", ResourceType::host::<Document>(), |mut caller: Caller<'_, Editor>, rep| {
            caller.data_mut().documents.delete(Resource::<Document>::new_own(rep))?;
            Ok(())
        })
        .func_wrap("[method]document.append", |mut caller, (document, text): (Resource<Document>, String)| {
            caller.data_mut().documents.get_mut(&document)?.0 += &text;
            Ok(())
        })
        .func_wrap("log", |mut caller, (message,): (WasmStr,)| {
            let line = format!("plug-in: {}", message.to_str(&caller)?);
            caller.data_mut().log.push(line);
            Ok(())
        });
    linker
}

/// Has the plug-in sign a text. Returns the new text, the plug-in's report and the log.
fn sign(text: &str, name: &str) -> Result<(String, Report, Vec<String>)> {
    let engine = Engine::new(Config::new().max_memory(16 << 20).consume_fuel(true));
    let plugin = linker().instantiate_pre(&Component::new(&engine, PLUGIN)?)?;

    let mut store = Store::new(&engine, Editor::default());
    store.set_fuel(1_000_000)?;
    let instance = plugin.instantiate(&mut store)?;
    let sign = instance.get_typed_func::<(&Resource<Document>, &str), (Report,)>(&store, "sign")?;

    let document = store.data_mut().documents.push(Document(text.into()))?;
    let (report,) = sign.call(&mut store, (&document, name))?;
    let mut editor = store.into_data();
    Ok((editor.documents.delete(document)?.0, report, editor.log))
}

fn main() -> Result<()> {
    let (text, report, log) = sign("See you at noon.", "Zoë")?;
    println!("{text}\n{report:?}\n{}", log.join("\n"));
    Ok(())
}

#[test]
fn the_plugin_edits_the_document_that_it_is_lent() -> Result<()> {
    let (text, report, log) = sign("Hello.", "Zoë")?;
    assert_eq!(text, "Hello.\n-- Zoë");
    assert_eq!(report, Report { bytes: 8, lines: 1 });
    assert_eq!(log, ["plug-in: signed"]);
    main()
}
