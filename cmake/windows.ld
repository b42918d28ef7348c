/* For joining objects on Windows. ld sorts a section named .pdata even then, and leaves its
 * relocations where they were. No exception or longjmp() could pass through the result. */
SECTIONS {
    .pdata.joined 0 : { *(.pdata .pdata.*) }
}
