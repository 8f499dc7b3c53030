; Conditions under which NewGVN copies the values that were compared, and the copies that older IR holds already.

declare void @use(i32, i32, i1)
declare void @point(ptr)

define void @both(i32 %x, i32 %y) {
  %small = icmp slt i32 %x, 10
  %equal = icmp eq i32 %x, %y
  %all = and i1 %small, %equal
  br i1 %all, label %yes, label %no
yes:
  call void @use(i32 %x, i32 %y, i1 %small)
  br label %no
no:
  call void @use(i32 %x, i32 %y, i1 %all)
  ret void
}

define i32 @either(i32 %x, i32 %y, ptr %p) {
  %null = icmp eq ptr %p, null
  %other = icmp ne i32 %x, %y
  %any = or i1 %null, %other
  br i1 %any, label %merge, label %neither
neither:
  call void @point(ptr %p)
  call void @use(i32 %x, i32 %y, i1 %other)
  br label %merge
merge:
  %result = phi i32 [ %x, %0 ], [ %y, %neither ]
  ret i32 %result
}

define i32 @in_a_loop(i32 %n, i32 %step) {
  %positive = icmp sgt i32 %step, 0
  call void @llvm.assume(i1 %positive)
  br label %head
head:
  %i = phi i32 [ 0, %0 ], [ %next, %body ], [ %i, %case ]
  %below = icmp slt i32 %i, %n
  %odd = icmp ne i32 %i, %step
  %go = select i1 %below, i1 %odd, i1 false
  br i1 %go, label %body, label %done
body:
  %next = add i32 %i, %step
  switch i32 %next, label %head [ i32 7, label %case ]
case:
  call void @use(i32 %next, i32 %n, i1 %below)
  br label %head
done:
  ret i32 %i
}

define void @already_copied(i32 %x, i32 %y) {
  %small = icmp ult i32 %x, %y
  %old = call i32 @llvm.ssa.copy.i32(i32 %x)
  %new = bitcast i32 %y to i32
  br i1 %small, label %yes, label %no
yes:
  call void @use(i32 %old, i32 %new, i1 %small)
  br label %no
no:
  ret void
}
