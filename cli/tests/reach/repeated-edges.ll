; Optimized input, as an LTO link gets it, where a switch and a branch each lead to one block twice.
target triple = "x86_64-pc-linux-gnu"

@format = private constant [7 x i8] c"%d %d \00"

declare i32 @printf(ptr, ...)

define i32 @main(i32 %count) {
entry:
  switch i32 %count, label %other [ i32 1, label %chosen
                                    i32 5, label %chosen ]
other:
  br label %chosen
chosen:
  %first = phi i32 [ 20, %entry ], [ 20, %entry ], [ 21, %other ]
  %is_alone = icmp eq i32 %count, 1
  br i1 %is_alone, label %done, label %done
done:
  %second = phi i32 [ 30, %chosen ], [ 30, %chosen ]
  call i32 (ptr, ...) @printf(ptr @format, i32 %first, i32 %second)
  ret i32 0
}
