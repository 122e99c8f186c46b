//! What only the Arrow schema in a Parquet file says of its columns.
//!
//! Parquet has no type for a duration, nor for a time in seconds. Arrow's writers store such a column as
//! plain integers, and put the table's Arrow schema in the file's metadata. Without that, one second in
//! microseconds is just the number 1000000. Where Parquet does give a unit it is the right one, since the
//! writer may have converted the values: pyarrow stores `timestamp[s]` as milliseconds.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::basic::{ConvertedType, Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};
use polars_arrow_format::ipc::planus::{ReadAsRoot, Vector};
use polars_arrow_format::ipc::{DateUnit, FieldRef, MessageHeaderRef, MessageRef, TimeUnit, TypeRef, planus};

use super::column::{ParquetResult, column_type};
use crate::decode::clock::{DAY_NS, SECOND_NS};
use crate::files::table::chunk::ColumnType;

const KEY: &str = "ARROW:schema";
/// Since Arrow 0.15, these bytes come before a message's length.
const CONTINUATION: [u8; 4] = [0xff; 4];

type Read<T> = Result<T, Box<dyn std::error::Error>>;
type Fields<'a> = Vector<'a, planus::Result<FieldRef<'a>>>;

/// The type that each column had in the table that was saved.
pub fn column_types(metadata: &FileMetaData) -> ParquetResult<Vec<ColumnType>> {
    let schema = metadata.schema_descr();
    let mut kinds: Vec<_> = schema.columns().iter().map(|column| column_type(column)).collect();
    let stored = metadata.key_value_metadata().into_iter().flatten().find(|entry| entry.key == KEY);
    let Some(encoded) = stored.and_then(|entry| entry.value.as_ref()) else { return Ok(kinds) };
    let message = BASE64_STANDARD.decode(encoded);
    for (place, (column, kind)) in schema.columns().iter().zip(&mut kinds).enumerate() {
        let field = || find_field(fields(message.as_ref().map_err(Clone::clone)?)?, schema, place);
        match (*kind, column.physical_type()) {
            (ColumnType::Numbers, Type::INT32 | Type::INT64) => {
                let meant = field().and_then(|field| field.map_or(Ok(*kind), integers_type));
                *kind = meant.map_err(|cause| unknown_unit(column, &*cause))?;
            }
            // No number can change here, so a schema that cannot be read is no obstacle.
            (ColumnType::Text, Type::BYTE_ARRAY)
                if column.converted_type() == ConvertedType::NONE
                    && field().is_ok_and(|field| field.is_some_and(holds_bytes)) =>
            {
                *kind = ColumnType::RawBytes;
            }
            _ => {}
        }
    }
    Ok(kinds)
}

fn fields(message: &[u8]) -> Read<Fields<'_>> {
    let with_length = message.strip_prefix(&CONTINUATION).unwrap_or(message);
    let body = with_length.get(size_of::<u32>()..).ok_or("it is too short")?;
    match MessageRef::read_as_root(body)?.header()? {
        Some(MessageHeaderRef::Schema(schema)) => Ok(schema.fields()?.ok_or("it has no fields")?),
        _ => Err("it is no schema".into()),
    }
}

/// The field of the column at `place`, if there is one. A tool may add a column and keep the old schema.
fn find_field<'a>(fields: Fields<'a>, schema: &SchemaDescriptor, place: usize) -> Read<Option<FieldRef<'a>>> {
    let column = schema.column(place);
    let Some((outermost, inner)) = column.path().parts().split_first() else { return Ok(None) };
    // Names may repeat, so the field in the same position comes first.
    let in_position = fields.get(schema.get_column_root_idx(place));
    let mut field = named(in_position.into_iter().chain(fields), outermost)?;
    if field.is_none() {
        refuse_lost_time(fields, schema)?;
    }
    for name in inner {
        let children = field.map(|field| field.children()).transpose()?.flatten();
        field = named(children.into_iter().flatten(), name)?;
    }
    Ok(field)
}

fn named<'a>(
    fields: impl Iterator<Item = planus::Result<FieldRef<'a>>>,
    name: &str,
) -> Read<Option<FieldRef<'a>>> {
    for field in fields {
        let field = field?;
        if field.name()?.unwrap_or_default() == name {
            return Ok(Some(field));
        }
    }
    Ok(None)
}

/// A column with no field may be a time that has been renamed since the schema was stored.
fn refuse_lost_time(fields: Fields<'_>, schema: &SchemaDescriptor) -> Read<()> {
    for field in fields {
        let field = field?;
        let name = field.name()?.unwrap_or_default();
        if integers_type(field)? != ColumnType::Numbers
            && schema.root_schema().get_fields().iter().all(|column| column.name() != name)
        {
            return Err(
                format!("it has no such column, but has the times {name:?}, which the file lacks").into()
            );
        }
    }
    Ok(())
}

/// What integers stand for in this field. A dictionary's field has the type of its values.
fn integers_type(field: FieldRef<'_>) -> Read<ColumnType> {
    for entry in field.custom_metadata()?.into_iter().flatten() {
        let entry = entry?;
        let [key, value] = [entry.key()?, entry.value()?].map(Option::unwrap_or_default);
        if let Some(kind) = ColumnType::of_arrow_metadata(key, value) {
            return Ok(kind);
        }
    }
    let unit = match field.type_()? {
        Some(TypeRef::Duration(duration)) => duration.unit()?,
        Some(TypeRef::Timestamp(timestamp)) => timestamp.unit()?,
        Some(TypeRef::Time(time)) => time.unit()?,
        Some(TypeRef::Date(date)) => match date.unit()? {
            DateUnit::Day => return Ok(ColumnType::Times { unit_ns: DAY_NS }),
            DateUnit::Millisecond => TimeUnit::Millisecond,
        },
        _ => return Ok(ColumnType::Numbers),
    };
    let unit_ns = match unit {
        TimeUnit::Second => SECOND_NS,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    Ok(ColumnType::Times { unit_ns })
}

fn holds_bytes(field: FieldRef<'_>) -> bool {
    matches!(field.type_(), Ok(Some(TypeRef::Binary(_) | TypeRef::LargeBinary(_) | TypeRef::BinaryView(_))))
}

fn unknown_unit(column: &ColumnDescriptor, cause: &dyn std::error::Error) -> ParquetError {
    ParquetError::General(format!(
        "the stored Arrow schema ({KEY}) does not tell whether the integers of {:?} are times, and in what \
         unit: {cause}",
        column.path().string()
    ))
}
