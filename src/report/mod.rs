//! The HTML report: one file that holds its data, its scripts and the chart library.
//!
//! Rust prepares the numbers, and the scripts in `assets/` draw them. Users' text reaches the page
//! only as JSON, and the scripts insert it only as text.

pub(crate) mod run;
pub(crate) mod source;
pub(crate) mod sweep;

use std::io::Write;

use crate::files::Extent;

pub(crate) struct Page {
    data: serde_json::Value,
    script: &'static str,
    pub(crate) extent: Extent,
}

/// What the page that starts with `head` covers, if it is a report. One that does not say may be whole.
pub(crate) fn extent(head: &str) -> Option<Extent> {
    let is_stated =
        |extent: &Extent| head.contains(&format!(r#"name="warpreel-extent" content="{extent:?}""#));
    head.contains("<title>warpreel report</title>")
        .then(|| Extent::ALL.into_iter().find(is_stated).unwrap_or(Extent::Whole))
}

impl Page {
    pub(crate) fn write(&self, out: &mut dyn Write) -> anyhow::Result<()> {
        // The crate's second script is a TeX renderer, which would typeset a name between dollar signs.
        let libraries = plotly::Plot::offline_js_sources();
        let plotly = libraries.split_inclusive("</script>").next().unwrap_or_default();
        write!(
            out,
            include_str!("assets/page.html"),
            style = include_str!("assets/report.css"),
            plotly = plotly,
            extent = self.extent,
            // With no `<` in it, the data can neither close its element nor open a comment.
            data = self.data.to_string().replace('<', "\\u003c"),
            widgets = concat!(
                include_str!("assets/page.js"),
                include_str!("assets/chart.js"),
                include_str!("assets/stalls.js"),
                include_str!("assets/table.js")
            ),
            script = self.script,
            version = env!("CARGO_PKG_VERSION"),
        )?;
        Ok(())
    }
}
