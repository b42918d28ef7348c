/* Joins the drop-in's objects into one, and marks the ends of its writable data, which is no root.
 * The final link puts .data below .bss, as src/libgc/roots.c expects. */
SECTIONS {
    .data.rel.ro 0 : { *(.data.rel.ro .data.rel.ro.*) }
    .data 0 : {
        . = ALIGN(8);
        gc_data_start = .;
        *(.data .data.*)
        . = ALIGN(8);
        gc_data_end = .;
    }
    .bss 0 : {
        . = ALIGN(8);
        gc_bss_start = .;
        *(.bss .bss.*)
        . = ALIGN(8);
        gc_bss_end = .;
    }
}
