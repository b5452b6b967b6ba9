; C's memory functions. They move words where the addresses and the length allow, or else bytes.

define ptr @memcpy(ptr %to, ptr %from, i32 %count) {
entry:
  %a = ptrtoint ptr %to to i32
  %b = ptrtoint ptr %from to i32
  %ab = or i32 %a, %b
  %all = or i32 %ab, %count
  %odd = and i32 %all, 3
  %aligned = icmp eq i32 %odd, 0
  br i1 %aligned, label %test, label %bytes
bytes:
  %moved = call ptr @memmove(ptr %to, ptr %from, i32 %count)
  ret ptr %moved
test:
  %at = phi i32 [0, %entry], [%next, %step]
  %more = icmp ne i32 %at, %count
  br i1 %more, label %step, label %end
step:
  %source = getelementptr i8, ptr %from, i32 %at
  %target = getelementptr i8, ptr %to, i32 %at
  %word = load i32, ptr %source, align 4
  store i32 %word, ptr %target, align 4
  %next = add i32 %at, 4
  br label %test
end:
  ret ptr %to
}

define ptr @memmove(ptr %to, ptr %from, i32 %count) {
entry:
  %forwards = icmp ult ptr %to, %from
  %last = sub i32 %count, 1
  %first = select i1 %forwards, i32 0, i32 %last
  %stop = select i1 %forwards, i32 %count, i32 -1
  %stride = select i1 %forwards, i32 1, i32 -1
  br label %test
test:
  %at = phi i32 [%first, %entry], [%next, %step]
  %more = icmp ne i32 %at, %stop
  br i1 %more, label %step, label %end
step:
  %source = getelementptr i8, ptr %from, i32 %at
  %target = getelementptr i8, ptr %to, i32 %at
  %byte = load i8, ptr %source, align 1
  store i8 %byte, ptr %target, align 1
  %next = add i32 %at, %stride
  br label %test
end:
  ret ptr %to
}

define ptr @memset(ptr %to, i32 %value, i32 %count) {
entry:
  %byte = trunc i32 %value to i8
  %low = and i32 %value, 255
  %word = mul i32 %low, 16843009
  %a = ptrtoint ptr %to to i32
  %all = or i32 %a, %count
  %odd = and i32 %all, 3
  %aligned = icmp eq i32 %odd, 0
  %empty = icmp eq i32 %count, 0
  br i1 %empty, label %end, label %choose
choose:
  br i1 %aligned, label %words, label %bytes
words:
  %word.at = phi i32 [0, %choose], [%word.next, %words]
  %word.target = getelementptr i8, ptr %to, i32 %word.at
  store i32 %word, ptr %word.target, align 4
  %word.next = add i32 %word.at, 4
  %word.more = icmp ne i32 %word.next, %count
  br i1 %word.more, label %words, label %end
bytes:
  %at = phi i32 [0, %choose], [%next, %bytes]
  %target = getelementptr i8, ptr %to, i32 %at
  store i8 %byte, ptr %target, align 1
  %next = add i32 %at, 1
  %more = icmp ne i32 %next, %count
  br i1 %more, label %bytes, label %end
end:
  ret ptr %to
}
