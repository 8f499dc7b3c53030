//! What the target's data layout makes of types and of `getelementptr`.

use llvm_sys::LLVMTypeKind::*;
use optd_passes::ir;

use super::raw::{DataLayout, Type, Value};

pub struct Layout {
    data: DataLayout,
    /// `None` if a pointer has more to it than the bits that offsets change.
    pointer_width: Option<u32>,
}

/// `constant + index * scale + ...`, in bytes.
pub struct Bytes {
    pub constant: i64,
    pub scaled: Vec<(Value, u64)>,
}

impl Layout {
    pub fn new(function: Value) -> Self {
        let (data, text) = (function.data_layout(), function.data_layout_text());
        // The C API does not give the width of an index. It is the last field of `p[0]:size:abi:preferred:index`.
        let is_plain = |specification: &str| match specification.split(':').collect::<Vec<_>>()[..] {
            ["p" | "p0", size, _, _, index] => size == index,
            _ => true,
        };
        Self {
            data,
            pointer_width: text.split('-').all(is_plain).then(|| data.pointer_bits()).filter(|&bits| bits <= 64),
        }
    }

    /// Pointers are followed only in the default address space, where null is zero and lies in no object.
    pub fn lower(&self, ty: Type) -> ir::Type {
        match (ty.int_width(), ty.address_space(), self.pointer_width) {
            (Some(width), _, _) => ir::Type::Int(width),
            (_, Some(0), Some(width)) => ir::Type::Pointer(width),
            _ if ty.kind() == LLVMVoidTypeKind => ir::Type::Void,
            _ => ir::Type::Other,
        }
    }

    /// What a scalar `getelementptr` adds to its base.
    pub fn bytes(&self, instruction: Value) -> Option<Bytes> {
        let mut ty = Some(instruction.source_element_type()).filter(|&ty| has_fixed_size(ty))?;
        let mut bytes = Bytes { constant: 0, scaled: Vec::new() };
        for (position, index) in instruction.operands().skip(1).enumerate() {
            let literal = index.as_int().and_then(|index| index.to_i128()).map(|index| index as i64);
            if position > 0 && ty.kind() == LLVMStructTypeKind {
                let field = u32::try_from(literal?).ok()?;
                let member = ty.member(field)?;
                bytes.constant = bytes.constant.wrapping_add(self.data.field_offset(ty, field) as i64);
                ty = member;
                continue;
            }
            if position > 0 {
                ty = ty.member(0)?;
            }
            let stride = self.data.stride(ty);
            match literal {
                Some(literal) => bytes.constant = bytes.constant.wrapping_add(literal.wrapping_mul(stride as i64)),
                None => bytes.scaled.push((index, stride)),
            }
        }
        Some(bytes)
    }
}

/// Asking for the size of a scalable type ends the process. An aggregate is scalable in all its members or in none.
fn has_fixed_size(ty: Type) -> bool {
    std::iter::successors(Some(ty), |ty| ty.member(0))
        .all(|ty| !matches!(ty.kind(), LLVMScalableVectorTypeKind | LLVMTargetExtTypeKind))
}
