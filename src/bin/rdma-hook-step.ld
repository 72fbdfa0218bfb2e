/* build.rs says why. All else is laid out as the linker would by itself.
   The C compiler's start-up code refers to the beginning and the end of the table, so those stay. */
SECTIONS { /DISCARD/ : { *(EXCLUDE_FILE(*crtbegin* *crtend*) .eh_frame) } } INSERT AFTER .text;
