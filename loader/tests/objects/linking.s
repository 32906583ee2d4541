// Each relocation that a loader applies, and each way in which a symbol can be undefined.

.data
.p2align 3
.globl words
.type words, @object
.size words, 48
words:
    .quad local_label + 4
    .quad preemptible + 8
    .quad external + 16
    .quad optional
    .long external@abs32@lo + 32
    .long external@abs32@hi + 32
    .long small
    .long 0x5a5a5a5a
local_label:
    .quad 0

.globl preemptible
.type preemptible, @object
.size preemptible, 16
preemptible:
    .quad 1, 2

.weak optional
.globl unused
