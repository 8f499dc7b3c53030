//! The numbers of `llvm/Bitcode/LLVMBitCodes.h`, under its names. They never change.

macro_rules! codes {
    ($($group:ident { $($name:ident = $number:literal),+ $(,)? })+) => {
        $(pub mod $group { $(pub const $name: u64 = $number;)+ })+
    };
}

codes! {
    block {
        BLOCKINFO = 0, MODULE = 8, PARAMATTR = 9, PARAMATTR_GROUP = 10, CONSTANTS = 11, FUNCTION = 12,
        IDENTIFICATION = 13, VALUE_SYMTAB = 14, METADATA = 15, METADATA_ATTACHMENT = 16, TYPE = 17, USELIST = 18,
        GLOBALVAL_SUMMARY = 20, OPERAND_BUNDLE_TAGS = 21, METADATA_KIND = 22, STRTAB = 23,
        FULL_LTO_GLOBALVAL_SUMMARY = 24, SYMTAB = 25, SYNC_SCOPE_NAMES = 26,
    }
    module {
        VERSION = 1, TRIPLE = 2, DATALAYOUT = 3, ASM = 4, SECTIONNAME = 5, GLOBALVAR = 7, FUNCTION = 8, COMDAT = 12,
        VSTOFFSET = 13, ALIAS = 14, SOURCE_FILENAME = 16, HASH = 17, IFUNC = 18,
    }
    attribute {
        LIST = 2, GROUP = 3,
    }
    types {
        NUMENTRY = 1, VOID = 2, FLOAT = 3, DOUBLE = 4, LABEL = 5, OPAQUE = 6, INTEGER = 7, HALF = 10, ARRAY = 11,
        VECTOR = 12, X86_FP80 = 13, FP128 = 14, PPC_FP128 = 15, METADATA = 16, STRUCT_ANON = 18, STRUCT_NAME = 19,
        STRUCT_NAMED = 20, FUNCTION = 21, TOKEN = 22, BFLOAT = 23, X86_AMX = 24, OPAQUE_POINTER = 25,
    }
    constant {
        SETTYPE = 1, NULL = 2, UNDEF = 3, INTEGER = 4, WIDE_INTEGER = 5, FLOAT = 6, AGGREGATE = 7, STRING = 8,
        CSTRING = 9, CE_BINOP = 10, CE_CAST = 11, DATA = 22, POISON = 26, DSO_LOCAL_EQUIVALENT = 27, NO_CFI_VALUE = 29,
        INLINEASM = 30, CE_GEP_WITH_INRANGE = 31, CE_GEP = 32,
    }
    metadata {
        VALUE = 2, NODE = 3, NAME = 4, DISTINCT_NODE = 5, NAMED_NODE = 10, ATTACHMENT = 11, STRINGS = 35,
        GLOBAL_DECL_ATTACHMENT = 36, INDEX_OFFSET = 38, INDEX = 39,
    }
    instruction {
        DECLAREBLOCKS = 1, BINOP = 2, CAST = 3, EXTRACTELT = 6, INSERTELT = 7, SHUFFLEVEC = 8, RET = 10, BR = 11,
        SWITCH = 12, INVOKE = 13, UNREACHABLE = 15, PHI = 16, ALLOCA = 19, LOAD = 20, VAARG = 23, EXTRACTVAL = 26,
        INSERTVAL = 27, CMP2 = 28, VSELECT = 29, CALL = 34, FENCE = 36, RESUME = 39, LOADATOMIC = 41, GEP = 43,
        STORE = 44, STOREATOMIC = 45, CMPXCHG = 46, LANDINGPAD = 47, OPERAND_BUNDLE = 55, UNOP = 56, FREEZE = 58,
        ATOMICRMW = 59,
    }
    symtab {
        ENTRY = 1, BBENTRY = 2, FNENTRY = 3,
    }
    uselist {
        DEFAULT = 1, BB = 2,
    }
}
