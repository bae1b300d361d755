package docker

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

func settings(memory bool) *engine.Volume {
	return &engine.Volume{Name: "settings", Memory: memory, Mode: 0o770 | fs.ModeSetgid, Group: 2000, Files: []engine.File{
		{Path: "deep/er/key", Mode: 0o640, Data: []byte("secret\n")},
	}}
}

func TestPod(t *testing.T) {
	f := onShared(t)
	scratch := &engine.Volume{Name: "scratch", Memory: true, Size: 1 << 20, Mode: 0o777}
	mounts := []engine.Mount{{Path: "/dev/shm", Volume: scratch}, {Path: "/settings", Volume: settings(true)}}
	sidecar := f.Script(`df -k /dev/shm | awk 'END {print $2}' >/dev/shm/size; ` + serve)
	main := f.Script(`until nc 127.0.0.1 2222; do sleep 0.1; done; cat /dev/shm/size; echo again >>/settings/deep/er/key; cat /settings/deep/er/key`)
	sidecar.Mounts, main.Mounts = mounts, mounts
	f.OnNetwork(&main)
	main.Pod.Hostname = "pod"
	holder := withHolder(&main, &sidecar)
	for _, c := range []engine.Container{holder, sidecar, main} {
		f.Must(f.Engine.Create(f.Ctx, c))
	}
	wantError(t, f.Engine.Start(f.Ctx, main), "holds the pod's network")
	f.Launch(holder)
	f.Launch(sidecar)
	f.Equal("first attempt", f.Output(main), "pod\n1024\nsecret\nagain\n")

	f.Must(f.Engine.Remove(f.Ctx, main.ID.Name()))
	main.ID.Attempt++
	f.reopen()
	f.Equal("second attempt", f.Output(main), "pod\n1024\nsecret\nagain\nagain\n")

	onDisk := f.docker("volume", "inspect", "--format={{.Mountpoint}}", volumeName(f.RunID, "settings"))
	if files, err := os.ReadDir(onDisk); err != nil || len(files) > 0 {
		t.Errorf("the disk has %v, %v", files, err)
	}
	f.Must(f.Engine.Stop(f.Ctx, holder.ID.Name()))
	f.Equal("the holder's exit", f.Wait(holder).ExitCode, 137)
}

func TestPodSharesItsShm(t *testing.T) {
	f := onShared(t)
	first, second := f.Script("echo shared >/dev/shm/x"), f.Script(`cat /dev/shm/x; df -k /dev/shm | awk 'END {print $2}'`)
	first.Pod.ShmSize = 128 << 20
	f.Launch(withHolder(&first, &second))
	f.Output(first)
	f.Equal("output", f.Output(second), "shared\n131072\n")
}

func TestReadOnlyFiles(t *testing.T) {
	for name, memory := range map[string]bool{"disk": false, "memory": true} {
		t.Run(name, func(t *testing.T) {
			f := onShared(t)
			c := f.Script(`cd /etc/app; stat -c '%a %g' . deep deep/er/key; cat /key /a:b,c; touch inner/x; touch x || ls inner`)
			v := settings(memory)
			c.Mounts = []engine.Mount{
				{Path: "/etc/app", Volume: v, ReadOnly: true},
				{Path: "/etc/app/inner", Volume: &engine.Volume{Name: "inner", Mode: 0o777}},
				{Path: "/key", Volume: v, SubPath: "deep/er/key", ReadOnly: true},
				{Path: "/a:b,c", Volume: v, SubPath: "deep/er/key", ReadOnly: true},
			}
			c.Security = engine.Security{User: new(int64(1000)), Groups: []int64{2000}, ReadOnlyRoot: true}
			if memory {
				holder := withHolder(&c)
				f.Must(f.Engine.Create(f.Ctx, holder))
				f.Must(f.Engine.Create(f.Ctx, c))
				f.Launch(holder)
			}
			f.Equal("output", f.Output(c), "2770 2000\n2755 2000\n640 2000\nsecret\nsecret\nx\n")
		})
	}
}

func TestHalfFilledVolumeIsFinished(t *testing.T) {
	f := onShared(t)
	v := settings(false)
	m, crash := volumeMount(f.RunID, v, volumesDir+"/"+v.Name), errors.New("crash")
	err := f.Engine.(*Engine).withHelper(f.Ctx, f.RunID, fillerName(m.Source), container.HostConfig{Mounts: []mount.Mount{m}}, func() error { return crash })
	if !errors.Is(err, crash) {
		t.Fatal(err)
	}
	f.Equal("containers", len(f.List()), 0)
	c := f.Script("cat /tmp/deep/er/key")
	c.Mounts = []engine.Mount{{Path: "/tmp", Volume: v}}
	f.Equal("output", f.Output(c), "secret\n")
	f.Must(f.Engine.Remove(f.Ctx, c.ID.Name()))
	f.Must(f.Engine.RemoveVolume(f.Ctx, f.RunID, v.Name))
	f.Equal("left", f.leftovers(), "")
}

func TestSubPathsThatAnInitContainerMakes(t *testing.T) {
	f := onShared(t)
	outside := t.TempDir()
	v := &engine.Volume{Name: "work", Mode: 0o777}
	first := f.Script(`cd /work; mkdir real; echo made >real/file; ln -s real inside; ln -s "$1" absolute; ln -s ../_data/.. relative; ln -s loop loop`, outside)
	first.Mounts = []engine.Mount{{Path: "/work", Volume: v}}
	using := func(sub, script string) engine.Container {
		c := f.Script(script)
		c.Mounts = []engine.Mount{{Path: "/part", Volume: v, SubPath: sub}}
		f.Must(f.Engine.Create(f.Ctx, c))
		return c
	}
	file, fresh := using("inside/file", "cat /part"), using("inside/new/dir", "stat -c %a /part")
	escapes := []engine.Container{using("absolute/new", "true"), using("relative", "true")}
	loop := using("loop", "true")
	f.Output(first)

	f.Equal("a file", f.Output(file), "made\n")
	f.Equal("a new directory", f.Output(fresh), "777\n")
	for _, c := range escapes {
		wantError(t, f.Engine.Start(f.Ctx, c), "leads out")
		f.Equal("state", f.Status(c).State, engine.Created)
	}
	wantError(t, f.Engine.Start(f.Ctx, loop), `subPath "loop"`)
	if files, _ := os.ReadDir(outside); len(files) > 0 {
		t.Errorf("made %v outside the volume", files)
	}
}

func TestHostPaths(t *testing.T) {
	f := onShared(t)
	dir := t.TempDir()
	f.Must(os.Chmod(dir, 0o750))
	f.Must(os.Mkdir(filepath.Join(dir, "v3"), 0o755))
	f.Must(os.Symlink(filepath.Join(dir, "v3"), filepath.Join(dir, "latest")))
	c := f.Script("for d in /1 /2:x,y /3 /4; do touch $d/file; done")
	c.Mounts = []engine.Mount{
		{Path: "/1", HostPath: dir + "/plain/new", MakeDir: true},
		{Path: "/2:x,y", HostPath: dir + "/run 12:30,a/new", MakeDir: true},
		{Path: "/3", HostPath: dir + "/parent", MakeDir: true, SubPath: "sub"},
		{Path: "/4", HostPath: dir, SubPath: "latest"},
	}
	f.Output(c)
	for _, made := range []string{"plain/new", "run 12:30,a/new", "parent/sub", "v3"} {
		_, err := os.Stat(filepath.Join(dir, made, "file"))
		f.Must(err)
	}
	top, err := os.Stat(dir)
	f.Must(err)
	f.Equal("the mode of a directory that was there", top.Mode().Perm(), fs.FileMode(0o750))

	for _, sub := range []string{"", "sub"} {
		c := f.Script("true")
		c.MessagePath, c.Mounts = "/dev/termination-log", []engine.Mount{{Path: "/data", HostPath: dir + "/absent", SubPath: sub}}
		wantError(t, f.Engine.Create(f.Ctx, c), dir+"/absent", "DirectoryOrCreate")
		if _, err := os.Stat(dir + "/absent"); err == nil {
			t.Error("a host path was made unasked")
		}
	}
}
