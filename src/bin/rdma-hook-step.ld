/* build.rs says why. All else is laid out as the linker would by itself. */
SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;
