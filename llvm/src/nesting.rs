//! LLVM's text parser recurses at every bracket, so text that nests without end would overflow any stack.

use optd_jobs::Failure;

/// Front ends stay below a hundred.
const MAX_DEPTH: usize = 4096;

/// As LLVM's lexer has it.
pub fn ends_line(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

pub fn check(text: &[u8]) -> Result<(), Failure> {
    let (mut depth, mut bytes) = (0usize, text.iter().enumerate());
    while let Some((offset, &byte)) = bytes.next() {
        match byte {
            // A quote in a string is spelled `\22`.
            b'"' => _ = bytes.find(|&(_, &byte)| byte == b'"'),
            b';' => _ = bytes.find(|(_, byte)| ends_line(byte)),
            b'/' if text[offset..].starts_with(b"/*") => {
                _ = bytes.find(|&(at, _)| at > offset + 2 && text[..=at].ends_with(b"*/"));
            }
            b')' | b']' | b'}' | b'>' => depth = depth.saturating_sub(1),
            b'(' | b'[' | b'{' | b'<' if depth < MAX_DEPTH => depth += 1,
            b'(' | b'[' | b'{' | b'<' => {
                let line = text[..offset].iter().filter(|&&byte| byte == b'\n').count() as u32 + 1;
                let message = format!("brackets are nested more than {MAX_DEPTH} deep; give the inner parts names");
                return Err(Failure::Invalid { input: 0, message, line: Some(line), column: None });
            }
            _ => {}
        }
    }
    Ok(())
}
