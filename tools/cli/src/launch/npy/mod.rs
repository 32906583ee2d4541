//! NumPy's `.npy` files: a header that gives the type and the shape, and then the elements.

mod literal;
mod scalar;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use self::literal::Literal;
pub use self::scalar::Scalar;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself reads no more than 10,000 bytes of header by default.
const LONGEST_HEADER: usize = 1 << 20;
/// As in NumPy.
pub const MOST_DIMENSIONS: usize = 64;
const DAMAGED: &str = "its NumPy header is damaged";

/// What precedes the elements in a file. A raw file has nothing.
#[derive(Default)]
pub struct Header {
    pub bytes: Vec<u8>,
    /// `None` for raw bytes and for records.
    pub scalar: Option<Scalar>,
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

/// Whether the name promises an array.
pub fn is_array_name(path: &Path) -> Result<bool> {
    ensure!(
        !has_extension(path, "npz"),
        "a .npz file is an archive of arrays; use one .npy file for each"
    );
    Ok(has_extension(path, "npy"))
}

/// The bytes in an array, unless that overflows.
pub fn array_bytes(shape: &[usize], element_bytes: usize) -> Option<usize> {
    shape.iter().try_fold(element_bytes, |bytes, &size| bytes.checked_mul(size))
}

impl Header {
    pub fn new(shape: &[usize], scalar: Scalar) -> Self {
        let sizes: String = shape.iter().map(|size| format!("{size},")).collect();
        let Scalar { kind, bytes } = scalar;
        let text =
            format!("{{'descr': '<{kind}{bytes}', 'fortran_order': False, 'shape': ({sizes}), }}");
        // The magic, the version and the length take 10 bytes, and the elements are aligned to 64.
        let width = (10 + text.len() + 1).next_multiple_of(64) - 11;
        let text = format!("{text:width$}\n");
        let bytes = [MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat();
        Self { bytes, scalar: Some(scalar) }
    }

    /// Takes the header off `file`, if it has one, and leaves the elements.
    pub fn split_off(path: &Path, file: &mut Vec<u8>) -> Result<Self> {
        let is_array_name = is_array_name(path)?;
        let Some(mut rest) = file.strip_prefix(MAGIC) else {
            ensure!(
                !is_array_name,
                "it is named .npy but is no NumPy file; rename it if it is raw bytes"
            );
            return Ok(Self::default());
        };
        let mut take = |count| rest.split_off(..count).context("it is truncated within its header");
        let width = match take(2)? {
            [1, 0] => 2,
            [2 | 3, 0] => 4,
            version => bail!(
                "it has version {}.{} of NumPy's format; 1.0 to 3.0 are read",
                version[0],
                version[1]
            ),
        };
        let length = take(width)?.iter().rfold(0, |length, &byte| length << 8 | usize::from(byte));
        ensure!(length <= LONGEST_HEADER, "its header is longer than {LONGEST_HEADER} bytes");
        let fields = Literal::parse(take(length)?).context(DAMAGED)?;

        let shape = fields.get("shape").and_then(Literal::shape).context(DAMAGED)?;
        match fields.get("fortran_order") {
            Some(Literal::Word(b"False")) => {}
            Some(Literal::Word(b"True")) => ensure!(
                shape.iter().filter(|&&size| size > 1).count() <= 1,
                "it is in Fortran order, so the kernel would see it transposed; \
                 save np.ascontiguousarray(a), or a.T for a kernel that works by columns"
            ),
            _ => bail!(DAMAGED),
        }
        let (element_bytes, scalar) = element(fields.get("descr").context(DAMAGED)?)?;
        let (needed, found) = (array_bytes(&shape, element_bytes).context(DAMAGED)?, rest.len());
        ensure!(
            found >= needed,
            "it is truncated: its array needs {needed} bytes, and has {found}"
        );
        ensure!(
            found == needed,
            "{} bytes follow its array; save one array to a file",
            found - needed
        );
        Ok(Self { bytes: file.drain(..file.len() - found).collect(), scalar })
    }
}

/// The size of the element that a `descr` describes, and its type unless it is a record.
fn element(descr: &Literal) -> Result<(usize, Option<Scalar>)> {
    match descr {
        Literal::Text(code) => {
            scalar(code).map(|it| (it.bytes, Some(it).filter(|it| it.kind != 'V')))
        }
        Literal::Items(fields) => {
            let add = |total: usize, field| total.checked_add(field_bytes(field)?).context(DAMAGED);
            Ok((fields.iter().try_fold(0, add)?, None))
        }
        Literal::Word(_) => bail!(DAMAGED),
    }
}

fn field_bytes(field: &Literal) -> Result<usize> {
    let Literal::Items(parts) = field else { bail!(DAMAGED) };
    let (descr, shape) = match &parts[..] {
        [_name, descr] => (descr, Vec::new()),
        [_name, descr, shape] => (descr, shape.shape().context(DAMAGED)?),
        _ => bail!(DAMAGED),
    };
    array_bytes(&shape, element(descr)?.0).context(DAMAGED)
}

/// A code such as `<f4`: the byte order, the kind, the size, and for a time its unit.
fn scalar(code: &[u8]) -> Result<Scalar> {
    let [order @ (b'<' | b'>' | b'|' | b'='), kind, size @ ..] = code else { bail!(DAMAGED) };
    let unit = match kind {
        b'O' => bail!("it holds Python objects, not numbers; convert it with astype"),
        b'U' => 4,
        b'b' | b'i' | b'u' | b'f' | b'c' | b'm' | b'M' | b'S' | b'V' => 1,
        _ => bail!(DAMAGED),
    };
    let size =
        str::from_utf8(size).ok().and_then(|size| size.split('[').next()?.parse::<u32>().ok());
    let bytes = size.context(DAMAGED)? as usize * unit;
    ensure!(
        *order != b'>' || bytes == 1,
        "it is big-endian, and GPUs are little-endian; save a.astype(a.dtype.newbyteorder('<'))"
    );
    Ok(Scalar { kind: char::from(*kind), bytes })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(descr: &str, fortran: &str, shape: &str, bytes: usize) -> Vec<u8> {
        let text =
            format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        [MAGIC, &[2, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes(), &vec![7; bytes]]
            .concat()
    }

    fn elements(mut file: Vec<u8>) -> Result<Vec<u8>> {
        Header::split_off("a.npy".as_ref(), &mut file).map(|_| file)
    }

    #[test]
    fn each_kind_of_array_gives_its_elements() {
        for (descr, fortran, shape, bytes) in [
            ("'<f4'", "False", "(2, 3)", 24),
            ("'<c16'", "False", "()", 16),
            ("'|b1'", "True", "(1L, 5L)", 5),
            ("\"<M8[ns]\"", "False", "(0,)", 0),
            (r"[('a\'', '<f4', (3,)), ('', '|V4'), ('b', [('c', '<U2')])]", "False", "(2,)", 48),
        ] {
            assert_eq!(elements(file(descr, fortran, shape, bytes)).unwrap(), vec![7; bytes]);
        }
    }

    #[test]
    fn what_cannot_be_right_is_refused() {
        for (file, reason) in [
            (file("'>f4'", "False", "(1,)", 4), "big-endian"),
            (file("[('a', '>i2')]", "False", "(1,)", 2), "big-endian"),
            (file("'|O'", "False", "(1,)", 8), "Python objects"),
            (file("'<f4'", "True", "(2, 2)", 16), "Fortran order"),
            (file("'<f4'", "False", "(2,)", 7), "needs 8 bytes, and has 7"),
            (file("'<f4'", "False", "(2,)", 9), "follow its array"),
            (file("'<f4'", "False", "(4294967296, 4294967296)", 0), "damaged"),
            (file(&"[".repeat(100_000), "False", "()", 0), "damaged"),
            (vec![0; 16], "no NumPy file"),
        ] {
            let message = elements(file).unwrap_err().to_string();
            assert!(message.contains(reason), "{message}");
        }
        let whole = file("'<f4'", "False", "(1,)", 4);
        assert!((0..whole.len()).all(|length| elements(whole[..length].to_vec()).is_err()));
    }
}
