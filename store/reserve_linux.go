package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// reserve has the file system set blocks aside for the file to grow into, so
// that a verdict can still be recorded once logs or checkpoints have filled the
// disk. Where that can't be done, the store works as before.
func reserve(file *os.File, size int64) {
	const headroom = 2 << 20
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size+headroom)
}
