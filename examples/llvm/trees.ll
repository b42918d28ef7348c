; What a compiler might emit for a few functions on binary trees. Allocation, the barrier and the
; poll are inline, as docs/compilers.md gives them. Each frame lists its references on LLVM's shadow
; stack, which host.c reports to Loam, so no stack is scanned and every node may move.

%run = type { i8*, i8*, i8*, i8* }                        ; next, end, and two of Loam's own
%thread = type { %run*, i64, i64, i64, i64*, i8*, i32, i32 }
%node = type { %node*, %node*, i64 }                      ; left, right, value

@node_kind = external global i32

declare i8* @loam_alloc_slow_(%thread*, i32, i64) cold
declare void @loam_store_slow_(%thread*, i8*, i8*) cold
declare void @loam_log_slow_(%thread*, i8*) cold
declare void @loam_poll_slow_(%thread*) cold
declare void @llvm.gcroot(i8**, i8*)

; The numbers that this code assumes, for the host to compare with loam_get_fast_paths().
@assumed = constant [13 x i32] [
  i32 16, i32 80,
  i32 ptrtoint (%run* getelementptr (%run, %run* null, i32 1) to i32),
  i32 ptrtoint (i8** getelementptr (%run, %run* null, i32 0, i32 0) to i32),
  i32 ptrtoint (i8** getelementptr (%run, %run* null, i32 0, i32 1) to i32),
  i32 ptrtoint (%run** getelementptr (%thread, %thread* null, i32 0, i32 0) to i32),
  i32 ptrtoint (i64* getelementptr (%thread, %thread* null, i32 0, i32 1) to i32),
  i32 ptrtoint (i64* getelementptr (%thread, %thread* null, i32 0, i32 2) to i32),
  i32 ptrtoint (i64* getelementptr (%thread, %thread* null, i32 0, i32 3) to i32),
  i32 ptrtoint (i64** getelementptr (%thread, %thread* null, i32 0, i32 4) to i32),
  i32 ptrtoint (i8** getelementptr (%thread, %thread* null, i32 0, i32 5) to i32),
  i32 ptrtoint (i32* getelementptr (%thread, %thread* null, i32 0, i32 6) to i32),
  i32 ptrtoint (i32* getelementptr (%thread, %thread* null, i32 0, i32 7) to i32)]

; ---- The sequences. `opt` would inline them, and `llc` alone leaves them as calls. ----

; A node takes two granules. The host's exhaustion hook sees to it that this never returns null.
define internal %node* @allocate_node(%thread* %self) alwaysinline {
  %kind = load i32, i32* @node_kind
  %wide = zext i32 %kind to i64
  %first = mul i64 %wide, 80
  %index = add i64 %first, 2
  %count.at = getelementptr %thread, %thread* %self, i32 0, i32 1
  %count = load i64, i64* %count.at
  %listed = icmp ult i64 %index, %count
  br i1 %listed, label %look, label %slow
look:
  %runs.at = getelementptr %thread, %thread* %self, i32 0, i32 0
  %runs = load %run*, %run** %runs.at
  %next.at = getelementptr %run, %run* %runs, i64 %index, i32 0
  %end.at = getelementptr %run, %run* %runs, i64 %index, i32 1
  %next = load i8*, i8** %next.at
  %end = load i8*, i8** %end.at
  %empty = icmp eq i8* %next, %end
  br i1 %empty, label %slow, label %bump
bump:
  ; For a stop by signal: the cell stays in a register, and is written only once the run is without it.
  %held = call i8* asm sideeffect "", "=r,0"(i8* %next)
  %after = getelementptr i8, i8* %held, i64 32
  store i8* %after, i8** %next.at
  %taken = call i8* asm sideeffect "", "=r,0,~{memory}"(i8* %held)
  br label %done
slow:
  %made = call i8* @loam_alloc_slow_(%thread* %self, i32 %kind, i64 24)
  br label %done
done:
  %cell = phi i8* [ %taken, %bump ], [ %made, %slow ]
  %node = bitcast i8* %cell to %node*
  ret %node* %node
}

; Stores a reference. `%new` says that the object was made at the latest collection point.
define internal void @store(%thread* %self, %node** %slot, %node* %value, i1 %new) alwaysinline {
  %slot.bytes = bitcast %node** %slot to i8*
  %value.bytes = bitcast %node* %value to i8*
  %diverted.at = getelementptr %thread, %thread* %self, i32 0, i32 6
  %diverted = load i32, i32* %diverted.at
  %calls = icmp ne i32 %diverted, 0
  br i1 %calls, label %call, label %write
call:
  call void @loam_store_slow_(%thread* %self, i8* %slot.bytes, i8* %value.bytes)
  ret void
write:
  store atomic volatile %node* %value, %node** %slot monotonic, align 8
  br i1 %new, label %done, label %bound
bound:
  %address = ptrtoint %node** %slot to i64
  %start.at = getelementptr %thread, %thread* %self, i32 0, i32 2
  %start = load i64, i64* %start.at
  %offset = sub i64 %address, %start
  %granule = lshr i64 %offset, 4
  %granules.at = getelementptr %thread, %thread* %self, i32 0, i32 3
  %granules = load volatile i64, i64* %granules.at
  %covered = icmp ult i64 %granule, %granules
  br i1 %covered, label %test, label %done
test:
  %bits.at = getelementptr %thread, %thread* %self, i32 0, i32 4
  %bits = load i64*, i64** %bits.at
  %word.index = lshr i64 %granule, 6
  %word.at = getelementptr i64, i64* %bits, i64 %word.index
  %word = load atomic volatile i64, i64* %word.at monotonic, align 8
  %place = and i64 %granule, 63
  %shifted = lshr i64 %word, %place
  %unlogged = trunc i64 %shifted to i1
  br i1 %unlogged, label %log, label %done
log:
  call void @loam_log_slow_(%thread* %self, i8* %slot.bytes)
  br label %done
done:
  ; For a stop by signal: both ends of the new edge stay in registers until it is logged.
  call void asm sideeffect "", "r,r"(i8* %slot.bytes, i8* %value.bytes)
  ret void
}

define internal void @poll(%thread* %self) alwaysinline {
  %wanted.at = getelementptr %thread, %thread* %self, i32 0, i32 7
  %wanted = load atomic i32, i32* %wanted.at monotonic, align 4
  %stops = icmp ne i32 %wanted, 0
  br i1 %stops, label %slow, label %done
slow:
  call void @loam_poll_slow_(%thread* %self)
  br label %done
done:
  ret void
}

; ---- The program. After each collection point, a reference is loaded from its root again. ----

; tree(depth) = node(tree(depth - 1), tree(depth - 1), 1)
define %node* @tree(%thread* %self, i32 %depth) gc "shadow-stack" {
entry:
  %left.root = alloca %node*
  %right.root = alloca %node*
  %left.slot = bitcast %node** %left.root to i8**
  %right.slot = bitcast %node** %right.root to i8**
  call void @llvm.gcroot(i8** %left.slot, i8* null)
  call void @llvm.gcroot(i8** %right.slot, i8* null)
  %is.leaf = icmp eq i32 %depth, 0
  br i1 %is.leaf, label %make, label %children
children:
  %less = sub i32 %depth, 1
  %left.made = call %node* @tree(%thread* %self, i32 %less)
  store %node* %left.made, %node** %left.root
  %right.made = call %node* @tree(%thread* %self, i32 %less)
  store %node* %right.made, %node** %right.root
  br label %make
make:
  %node = call %node* @allocate_node(%thread* %self)
  %left = load %node*, %node** %left.root
  %right = load %node*, %node** %right.root
  %left.at = getelementptr %node, %node* %node, i32 0, i32 0
  %right.at = getelementptr %node, %node* %node, i32 0, i32 1
  %value.at = getelementptr %node, %node* %node, i32 0, i32 2
  call void @store(%thread* %self, %node** %left.at, %node* %left, i1 true)
  call void @store(%thread* %self, %node** %right.at, %node* %right, i1 true)
  store i64 1, i64* %value.at
  ret %node* %node
}

; It has no collection point, and so needs no roots.
define internal i64 @sum(%node* %node) {
  %is.null = icmp eq %node* %node, null
  br i1 %is.null, label %none, label %some
none:
  ret i64 0
some:
  %whole = load %node, %node* %node
  %left = extractvalue %node %whole, 0
  %right = extractvalue %node %whole, 1
  %value = extractvalue %node %whole, 2
  %left.sum = call i64 @sum(%node* %left)
  %right.sum = call i64 @sum(%node* %right)
  %both = add i64 %left.sum, %right.sum
  %all = add i64 %both, %value
  ret i64 %all
}

; Keeps one tree, and `rounds` times gives its root, which grows old, a new left half. Then it polls
; until `*done` is set. Returns the sum of the whole tree after each round, and once more at the end.
define i64 @run(%thread* %self, i32 %depth, i32 %rounds, i32* %waiting, i32* %done) gc "shadow-stack" {
entry:
  %kept.root = alloca %node*
  %kept.slot = bitcast %node** %kept.root to i8**
  call void @llvm.gcroot(i8** %kept.slot, i8* null)
  %first = call %node* @tree(%thread* %self, i32 %depth)
  store %node* %first, %node** %kept.root
  %less = sub i32 %depth, 1
  br label %round
round:
  %number = phi i32 [ 0, %entry ], [ %number.next, %round ]
  %total = phi i64 [ 0, %entry ], [ %total.next, %round ]
  %half = call %node* @tree(%thread* %self, i32 %less)
  %kept = load %node*, %node** %kept.root
  %left.at = getelementptr %node, %node* %kept, i32 0, i32 0
  call void @store(%thread* %self, %node** %left.at, %node* %half, i1 false)
  %garbage = call %node* @tree(%thread* %self, i32 %depth)
  %kept.again = load %node*, %node** %kept.root
  %sum = call i64 @sum(%node* %kept.again)
  %total.next = add i64 %total, %sum
  %number.next = add i32 %number, 1
  %more = icmp ult i32 %number.next, %rounds
  br i1 %more, label %round, label %announce
announce:
  store atomic i32 1, i32* %waiting release, align 4
  br label %wait
wait:
  call void @poll(%thread* %self)
  %flag = load atomic i32, i32* %done acquire, align 4
  %waits = icmp eq i32 %flag, 0
  br i1 %waits, label %wait, label %end
end:
  %kept.last = load %node*, %node** %kept.root
  %sum.last = call i64 @sum(%node* %kept.last)
  %result = add i64 %total.next, %sum.last
  ret i64 %result
}
