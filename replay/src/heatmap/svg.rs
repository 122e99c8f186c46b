//! Attention weights as SVG: a panel a head, and a row of panels a layer.

use std::fmt::{self, Write};
use std::path::Path;

use attick_models::Tensor;

use crate::output::is_unchanged_markup;

const SIDE: usize = 220;
const MARGIN: usize = 56;
const SHADES: usize = 24;

pub struct Panel {
    pub layer: usize,
    pub head: usize,
    /// `[1, queries, keys]`.
    pub weights: Tensor<f64>,
    /// The numbers, counted from 1, of the last query and the last key.
    pub ends: [usize; 2],
    pub entropies: Vec<f64>,
}

pub fn svg(title: &str, panels: &[Panel]) -> Result<String, fmt::Error> {
    let layers: Vec<_> = panels.chunk_by(|a, b| a.layer == b.layer).collect();
    let place = |index: usize| MARGIN + index * (SIDE + MARGIN);
    let width = place(layers.iter().map(|heads| heads.len()).fold(3, usize::max));
    let height = place(layers.len()) + MARGIN / 2;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"
 font-family="sans-serif" font-size="11">
<rect width="100%" height="100%" fill="white"/>
<text x="{MARGIN}" y="24" font-size="15">{title}</text>
<text x="{MARGIN}" y="42">A row is a query and a column a key. White is exactly 0;
the shade grows as the square root of the weight, up to the panel's peak.</text>
"#
    );
    for (row, heads) in layers.iter().enumerate() {
        for (column, panel) in heads.iter().enumerate() {
            writeln!(svg, r#"<g transform="translate({} {})">"#, place(column), place(row) + MARGIN / 2)?;
            write_panel(&mut svg, panel)?;
            svg.push_str("</g>\n");
        }
    }
    Ok(svg + "</svg>\n")
}

pub fn looks_like_a_heatmap(path: &Path) -> bool {
    is_unchanged_markup(
        path,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 "#,
        ">Attention of model ",
    )
}

fn write_panel(svg: &mut String, panel: &Panel) -> fmt::Result {
    let Panel { layer, head, weights, ends: [last_query, last_key], entropies } = panel;
    let queries = weights.shape[1];
    let keys = weights.shape[2];
    let peak = weights.data.iter().copied().fold(0.0, f64::max);
    let shade = |weight: f64| ((weight / peak).sqrt() * SHADES as f64).ceil() as usize;
    // A path a shade, with equal neighbours joined: an element a weight would be a hundred times the size.
    let mut paths = vec![String::new(); SHADES + 1];
    for (query, row) in weights.rows().enumerate() {
        let mut key = 0;
        for run in row.chunk_by(|&a, &b| shade(a) == shade(b)) {
            write!(paths[shade(run[0])], "M{key} {query}h{}", run.len())?;
            key += run.len();
        }
    }
    writeln!(
        svg,
        r#"<svg width="{SIDE}" height="{SIDE}" viewBox="0 -0.5 {keys} {queries}"
 preserveAspectRatio="none" shape-rendering="crispEdges">"#
    )?;
    for (shade, path) in paths.iter().enumerate().skip(1).filter(|(_, path)| !path.is_empty()) {
        writeln!(svg, r#"<path stroke="hsl(215,75%,{}%)" d="{path}"/>"#, 97 - 82 * shade / SHADES)?;
    }
    let entropy = entropies[queries - 1];
    let below = SIDE + 13;
    let first_query = last_query + 1 - queries;
    let first_key = last_key + 1 - keys;
    writeln!(
        svg,
        r#"</svg><rect width="{SIDE}" height="{SIDE}" fill="none" stroke="gray"/>
<text y="-19" font-weight="bold">Layer {layer}, head {head}</text>
<text y="-6">peak {peak:.3}, last row's entropy {entropy:.2}</text>
<text y="{below}">{first_key}</text><g text-anchor="end"><text x="{SIDE}" y="{below}">{last_key}</text>
<text x="-4" y="10">{first_query}</text><text x="-4" y="{SIDE}">{last_query}</text></g>"#
    )
}
