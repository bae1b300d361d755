//go:build !killpoints

// Package killpoint lets a test kill a supervisor at a chosen step. It does
// nothing unless tfrun is built with the tag killpoints.
package killpoint

// Around marks the moment before a step, and returns a function that marks the moment after.
func Around(string) func() { return func() {} }
