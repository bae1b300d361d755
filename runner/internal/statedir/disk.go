package statedir

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Disk is the file system that a directory is, or would be made, on.
type Disk struct {
	// Path is the directory, or the nearest one above it that exists.
	Path string
	// Free is the bytes that this user may still write, or -1 where the file system reports no size.
	Free int64
	// NFS says that bbolt's locks can't be trusted there.
	NFS bool
}

// Disk makes nothing.
func (d Dir) Disk() (Disk, error) {
	disk := Disk{Path: string(d), Free: -1}
	var fs unix.Statfs_t
	err := unix.Statfs(disk.Path, &fs)
	for errors.Is(err, os.ErrNotExist) && disk.Path != filepath.Dir(disk.Path) {
		disk.Path = filepath.Dir(disk.Path)
		err = unix.Statfs(disk.Path, &fs)
	}
	if err != nil {
		return disk, err
	}
	disk.NFS = isNFS(&fs)
	free := fs.Bavail
	if os.Geteuid() == 0 {
		free = fs.Bfree
	}
	if fs.Blocks > 0 {
		disk.Free = int64(free) * int64(fs.Bsize) //nolint:unconvert // the types differ between systems
	}
	return disk, nil
}

// Below reports whether fewer bytes than that are known to be free.
func (d Disk) Below(bytes int64) bool { return d.Free >= 0 && d.Free < bytes }

// Full reports whether a transaction can't be sure of room.
func (d Disk) Full() bool { return d.Below(256 << 10) }
