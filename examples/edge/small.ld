/* A panic aborts, and Wasmtime unwinds plugins by itself, so nothing reads the unwind tables. */
SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;
