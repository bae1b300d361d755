package statedir

import "golang.org/x/sys/unix"

func isNFS(fs *unix.Statfs_t) bool { return unix.ByteSliceToString(fs.Fstypename[:]) == "nfs" }
