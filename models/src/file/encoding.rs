//! A model as bytes.

use super::contents::{Check, ColumnStatistics, Metadata, ModelFile};
use crate::constant::{Constant, Precision};
use crate::error::{Error, require};
use crate::graph::{Graph, Mode, Node};
use crate::tensor::Tensor;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet};

/// The format of a model that has neither input names nor metadata, which every release reads.
const PLAIN_FORMAT: &str = "1";
const NAMED_FORMAT: &str = "2";
/// Adds the state operation.
const STATE_FORMAT: &str = "3";
const FORMAT_KEY: &str = "attick.format";
const MODEL_KEY: &str = "attick.model";
const CHECKSUM_KEY: &str = "attick.checksum";
const CHECK_INPUT: &str = "attick.check.input";
const CHECK_ANSWER: &str = "attick.check.answer";
/// A tensor and not a field of the description, since readers of format 1 pass over tensors that they do not
/// know, and refuse such fields.
const INPUT_STATISTICS: &str = "attick.input_statistics";
const DTYPES: [(Precision, Dtype); 4] = [
    (Precision::F64, Dtype::F64),
    (Precision::F32, Dtype::F32),
    (Precision::F16, Dtype::F16),
    (Precision::Bf16, Dtype::BF16),
];

/// What the file's header holds under `MODEL_KEY`.
///
/// The version is a checksum of this text, so the fields of format 2 are left out where they are empty:
/// a model of format 1 keeps its version when it is written again.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    mode: Mode,
    #[serde(default)]
    statics: usize,
    recipe: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    input_names: Vec<String>,
    output_names: Vec<String>,
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
    warm_up: Option<u64>,
    graph: Vec<Node>,
}

impl ModelFile {
    /// Returns the model and its version, which is its checksum.
    pub fn from_bytes(bytes: &[u8]) -> Result<(Self, u64), Error> {
        decode(bytes).map_err(Error::File)
    }

    /// The file's bytes, in the safetensors format.
    pub fn to_bytes(&self) -> Vec<u8> {
        let description = Description {
            mode: self.graph.mode,
            statics: self.graph.statics,
            recipe: self.recipe.clone(),
            input_names: self.input_names.clone(),
            output_names: self.output_names.clone(),
            metadata: self.metadata.clone(),
            warm_up: self.warm_up,
            graph: self.graph.nodes.clone(),
        };
        let description = serde_json::to_string(&description).expect("plain data serialises");
        let flat = |data: Vec<f64>, precision| Constant::new(&Tensor::new([data.len()], data), precision);
        let input = flat(self.check.input.iter().map(|&x| x.into()).collect(), Precision::F32);
        let answer = flat(self.check.answer.clone(), Precision::F64);
        let weights = self.graph.constants.iter().map(|(name, tensor)| (name.as_str(), tensor));
        let statistics = encode_statistics(&self.input_statistics);
        let mut tensors: BTreeMap<_, _> =
            weights.chain([(CHECK_INPUT, &input), (CHECK_ANSWER, &answer)]).collect();
        tensors.extend(statistics.iter().map(|table| (INPUT_STATISTICS, table)));
        let checksum = checksum(&description, tensors.iter().map(|(name, tensor)| (*name, *tensor)));
        let header = HashMap::from([
            (FORMAT_KEY.into(), self.oldest_format().into()),
            (CHECKSUM_KEY.into(), format!("{checksum:016x}")),
            (MODEL_KEY.into(), description),
        ]);
        let views = tensors.into_iter().map(|(name, tensor)| {
            let view = TensorView::new(dtype(tensor), tensor.shape().to_vec(), tensor.bytes());
            (name, view.expect("a constant's bytes fit its shape"))
        });
        safetensors::serialize(views, Some(header)).expect("the views are consistent")
    }

    /// The oldest format that holds this model, so that as many releases as possible can read it.
    fn oldest_format(&self) -> &'static str {
        if self.graph.has_state() {
            STATE_FORMAT
        } else if self.input_names.is_empty() && self.metadata.is_empty() {
            PLAIN_FORMAT
        } else {
            NAMED_FORMAT
        }
    }
}

fn dtype(tensor: &Constant) -> Dtype {
    DTYPES.iter().find(|(precision, _)| *precision == tensor.precision()).expect("all are listed").1
}

/// XXH3 of the description and of each tensor, in order of name.
fn checksum<'a>(description: &str, tensors: impl Iterator<Item = (&'a str, &'a Constant)>) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    hasher.update(description.as_bytes());
    for (name, tensor) in tensors {
        hasher.update(serde_json::json!([name, dtype(tensor), tensor.shape()]).to_string().as_bytes());
        hasher.update(tensor.bytes());
    }
    hasher.digest()
}

fn decode(bytes: &[u8]) -> Result<(ModelFile, u64), String> {
    if let Some(name) = repeated_name(bytes) {
        return Err(format!("two tensors are named {name:?}"));
    }
    let unreadable =
        |error| format!("expected a whole safetensors file, found {} bytes with: {error}", bytes.len());
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
    let entry = |key| {
        let found = header.metadata().as_ref().and_then(|metadata| metadata.get(key));
        found.ok_or_else(|| {
            format!("expected a model written by attick.export, found weights with no {key} entry")
        })
    };
    let format = entry(FORMAT_KEY)?;
    require!(
        [PLAIN_FORMAT, NAMED_FORMAT, STATE_FORMAT].contains(&format.as_str()),
        "expected model format {PLAIN_FORMAT} to {STATE_FORMAT}, found {format:?}: upgrade attick"
    );

    let mut constants = BTreeMap::new();
    for (name, view) in SafeTensors::deserialize(bytes).map_err(unreadable)?.iter() {
        let precision = DTYPES.iter().find(|(_, dtype)| *dtype == view.dtype());
        let tensor = precision
            .and_then(|known| Constant::from_bytes(view.shape().to_vec(), known.0, view.data().to_vec()));
        let tensor =
            tensor.ok_or_else(|| format!("tensor {name:?}: expected floats, found {}", view.dtype()))?;
        constants.insert(name.to_owned(), tensor);
    }
    let description = entry(MODEL_KEY)?;
    let stored = entry(CHECKSUM_KEY)?;
    let version = checksum(description, constants.iter().map(|(name, tensor)| (name.as_str(), tensor)));
    require!(
        *stored == format!("{version:016x}"),
        "damaged: expected checksum {stored:?}, found \"{version:016x}\""
    );

    let Description { mode, statics, recipe, input_names, output_names, metadata, warm_up, graph: nodes } =
        serde_json::from_str(description).map_err(|error| format!("{MODEL_KEY}: {error}"))?;
    let mut take = |name| constants.remove(name).ok_or(format!("no tensor is named {name:?}"));
    let input = take(CHECK_INPUT)?.values().data.iter().map(|&x| x as f32).collect();
    let check = Check { input, answer: take(CHECK_ANSWER)?.values().data };
    let statistics = take(INPUT_STATISTICS).ok();
    let graph = Graph { nodes, constants, mode, statics };
    let input_statistics = statistics.map_or(Ok(Vec::new()), |table| decode_statistics(&table, &graph))?;
    let file =
        ModelFile { graph, recipe, input_names, input_statistics, output_names, metadata, warm_up, check };
    Ok((file, version))
}

fn encode_statistics(columns: &[ColumnStatistics]) -> Option<Constant> {
    let numbers = columns.iter().flat_map(|column| [column.mean, column.deviation]).collect();
    (!columns.is_empty()).then(|| Constant::new(&Tensor::new([columns.len(), 2], numbers), Precision::F64))
}

fn decode_statistics(table: &Constant, graph: &Graph) -> Result<Vec<ColumnStatistics>, String> {
    let expected = [graph.inputs().saturating_sub(graph.statics), 2];
    require!(
        table.shape() == expected,
        "expected {INPUT_STATISTICS} of shape {expected:?}, found {:?}",
        table.shape()
    );
    Ok(table.values().rows().map(|row| ColumnStatistics { mean: row[0], deviation: row[1] }).collect())
}

/// The safetensors crate keeps the last of two entries with one name, and says nothing.
fn repeated_name(bytes: &[u8]) -> Option<String> {
    struct Names;
    impl<'de> Visitor<'de> for Names {
        type Value = Option<String>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a map")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
            let mut seen = HashSet::new();
            let mut repeated = None;
            while let Some((name, IgnoredAny)) = entries.next_entry::<String, _>()? {
                repeated = repeated.or(seen.replace(name));
            }
            Ok(repeated)
        }
    }
    serde_json::Deserializer::from_slice(bytes.get(size_of::<u64>()..)?).deserialize_map(Names).ok()?
}
