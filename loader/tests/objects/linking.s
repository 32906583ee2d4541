// The relocations that lld leaves to a loader, and each way in which a symbol can be undefined.

.data
.p2align 3
.globl words
.type words, @object
.size words, 32
words:
    .quad local_label + 4
    .quad preemptible + 8
    .quad external + 16
    .quad optional
local_label:
    .quad 0

.globl preemptible
.type preemptible, @object
.size preemptible, 16
preemptible:
    .quad 1, 2

.weak optional
.globl unused
