package main

import "C"

// A file that exports may define nothing in C, so this stands alone.
//
//export back
func back() { leaf() }
