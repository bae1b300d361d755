//go:build !linux

package store

import "os"

func reserve(*os.File, int64) {}
