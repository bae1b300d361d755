package statedir

import "golang.org/x/sys/unix"

func isNFS(fs *unix.Statfs_t) bool { return fs.Type == unix.NFS_SUPER_MAGIC }
