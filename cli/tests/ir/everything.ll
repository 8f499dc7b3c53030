; One of everything that the canonical encoding must carry. It has no named values or structs, which are not content.
source_filename = "everything"
target triple = "x86_64-unknown-linux-gnu"

$group = comdat any
$loose = comdat nodeduplicate

@numbers = dso_local global { i1, i128, half, bfloat, float, double, x86_fp80, fp128 } { i1 true, i128 -170141183460469231731687303715884105727, half 1.0, bfloat 2.0, float 0x7FF8000020000000, double -0.0, x86_fp80 0xK4000C90FDAA22168C235, fp128 0xL00000000000000004000400000000000 }, align 64
@packed = hidden unnamed_addr constant <{ i8, [3 x i16], <2 x float>, <2 x ptr>, [2 x i32] }> <{ i8 undef, [3 x i16] [i16 1, i16 2, i16 3], <2 x float> <float 1.0, float 2.0>, <2 x ptr> <ptr @numbers, ptr null>, [2 x i32] poison }>, section "mine"
@relative = protected local_unnamed_addr constant [2 x i32] [i32 trunc (i64 sub nsw (i64 ptrtoint (ptr dso_local_equivalent @flags to i64), i64 ptrtoint (ptr @relative to i64)) to i32), i32 0]
@inner = weak_odr global ptr getelementptr inbounds nuw inrange(-4, 4) (i8, ptr @relative, i64 4), comdat($group), !type !0
@far = externally_initialized global [9 x i8] zeroinitializer, code_model "large", comdat($loose) #0
@slot = thread_local(initialexec) addrspace(256) global i32 7
@labels = global [1 x ptr] [ptr blockaddress(@control, %8)]
@maybe = extern_weak global i8
@offset = weak alias i32, getelementptr (i8, ptr @relative, i64 4)
@picked = ifunc void (), ptr @resolver

define ptr @resolver() section "text.mine" align 128 prefix i32 5 prologue i8 -112 {
  ret ptr @maybe
}

define fastcc noundef range(i32 0, 9) i32 @flags(i32 signext %0, float nofpclass(nan) %1, ptr byval({ i8, i64 }) align 8 %2, ptr initializes((0, 4), (8, 12)) captures(address) %3) #1 {
  %5 = add nuw i32 %0, 1
  %6 = mul nsw i32 %5, 3
  %7 = udiv exact i32 %6, 3
  %8 = or disjoint i32 %7, 8
  %9 = zext nneg i32 %8 to i64
  %10 = trunc nuw nsw i64 %9 to i8
  %11 = icmp samesign ult i8 %10, 4
  %12 = fadd nnan nsz contract float %1, 1.0, !fpmath !1
  %13 = fneg reassoc ninf arcp afn float %12
  %14 = fcmp fast uno float %13, 0.0
  %15 = select nnan i1 %14, float %12, float %13
  %16 = getelementptr nusw { i8, i64 }, ptr %2, i64 %9, i32 1
  %17 = freeze i1 %11
  %18 = fpext ninf float %15 to double
  ret i32 %8
}

define void @memory(ptr %0, i32 %1, <4 x i32> %2, ...) comdat($group) {
  %4 = alloca [2 x i64], i32 %1, align 32
  %5 = load atomic volatile i32, ptr %0 syncscope("singlethread") acquire, align 8, !range !2, !alias.scope !3
  store atomic i32 %5, ptr %4 release, align 4, !noalias !3, !custom !1
  %6 = cmpxchg weak volatile ptr %0, i32 1, i32 2 acq_rel monotonic, align 4
  %7 = atomicrmw umax ptr %0, i32 3 seq_cst, align 16
  fence syncscope("singlethread") release
  %8 = extractvalue { i32, i1 } %6, 1
  %9 = insertvalue { i32, { i1, i1 } } poison, i1 %8, 1, 0
  %10 = shufflevector <4 x i32> %2, <4 x i32> splat (i32 1), <3 x i32> <i32 7, i32 poison, i32 0>
  %11 = extractelement <3 x i32> %10, i8 2
  %12 = insertelement <4 x i32> %2, i32 %11, i32 %1
  %13 = va_arg ptr %0, double
  %14 = addrspacecast ptr addrspace(256) @slot to ptr
  call void @llvm.assume(i1 true) [ "align"(ptr %0, i64 8), "nonnull"(ptr %4) ]
  call void @llvm.experimental.noalias.scope.decl(metadata !3)
  ret void
}

define i32 @control(i32 %0, ptr %1) personality ptr @resolver {
  switch i32 %0, label %3 [ i32 4, label %6
                            i32 -1, label %8 ], !prof !6
3:
  %4 = phi i32 [ 0, %2 ], [ %5, %3 ]
  %5 = notail call coldcc zeroext i32 (i32, ...) %1(i32 inreg %4, double 1.0) #1
  br i1 poison, label %3, label %6, !llvm.loop !7
6:
  %7 = invoke i32 asm sideeffect alignstack inteldialect unwind "mov $0, 1", "=r"() to label %8 unwind label %11
8:
  callbr void asm "", "!i"() to label %9 [label %10]
9:
  indirectbr ptr %1, [label %8, label %10]
10:
  unreachable
11:
  %12 = landingpad { ptr, i32 } cleanup catch ptr @maybe filter [1 x ptr] [ptr null]
  resume { ptr, i32 } %12
}

attributes #0 = { "data-section"="bulk" }
attributes #1 = { nounwind memory(argmem: read) uwtable(sync) "key"="value" }

!llvm.module.flags = !{!9}
!named = !{!1}

!0 = !{i64 0, !"type"}
!1 = !{float 2.5}
!2 = !{i32 0, i32 10}
!3 = !{!4}
!4 = distinct !{!4, !5}
!5 = distinct !{!5}
!6 = !{!"branch_weights", i32 1, i32 2, i32 3}
!7 = distinct !{!7, !8}
!8 = !{!"llvm.loop.mustprogress"}
!9 = !{i32 8, !"PIC Level", i32 2}
