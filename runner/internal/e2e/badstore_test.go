package e2e

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// sleeper starts a job whose program has ended once gone reports true.
func (f *fixture) sleeper(name string) (id string, gone func() bool) {
	f.Helper()
	// The program holds a pipe open, which has no reader once it is dead.
	pipe := f.path("gates", name+".pipe")
	f.must(syscall.Mkfifo(pipe, 0o666))
	id = f.detach(job(name, role("Worker", 1, "exec 3<>$GATES/"+name+".pipe; mark "+name+"; idle")))
	f.await(name)
	f.reaches(id, "Running")
	return id, func() bool {
		file, err := os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			f.must(file.Close())
		}
		return errors.Is(err, syscall.ENXIO) && len(f.inDocker(id)) == 0
	}
}

// refused checks that commands exit 4, say so much, and leave the store's file as it is.
func (f *fixture) refused(file string, commands [][]string, words ...string) {
	f.Helper()
	before := f.read(file)
	for _, command := range commands {
		r := f.run(4, command...)
		f.contains(r.stderr, words...)
		f.lacks(r.stderr, "panic", "goroutine")
		f.equal("state.db is unchanged by "+command[0], f.read(file) == before, true)
	}
}

func (f *fixture) anotherUp() []string {
	return []string{"up", f.file(job("another", role("Worker", 1, "true")))}
}

func TestStoreThatCannotBeRead(t *testing.T) {
	onBoth(t, func(f *fixture) {
		path, page := f.path("state", "state.db"), os.Getpagesize()
		id, gone := f.sleeper("sleeper")
		_, bystanderGone := f.sleeper("bystander")
		whole := f.read(path)
		newer := f.write("newer.db", whole)
		db, err := bolt.Open(newer, 0o600, nil)
		f.must(err)
		f.must(db.Update(func(tx *bolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("version"), []byte("99")) }))
		f.must(db.Close())
		replace := func(content string) { f.must(os.Rename(f.write("draft.db", content), path)) }
		defer replace(whole)

		commands := [][]string{f.anotherUp(), {"ps"}, {"status", id}, {"logs", id}, {"wait", id}, {"suspend", id}, {"nodes"}, {"prune"}}
		for _, damage := range []struct{ content, advice string }{
			{"", "move the file away"},
			{whole[:100], "move the file away"},
			{whole[:3*page], "move the file away"},
			{strings.Repeat("junk", len(whole)/4), "move the file away"},
			{whole[:2*page] + strings.Repeat("\xff", len(whole)-2*page), "move the file away"},
			{f.read(newer), "Upgrade tfrun"},
		} {
			replace(damage.content)
			f.refused(path, commands, path, damage.advice)
		}
		f.equal("the job has ended", gone(), false)

		replace(whole[:3*page])
		f.refused(path, [][]string{{"down", "sleeper"}}, "removed all the same")
		f.equal("the job, and another, have ended", []bool{gone(), bystanderGone()}, []bool{true, false})
	})
}

func TestDownWithoutAStoreDoesNotGuess(t *testing.T) {
	f := onProcess(t)
	id, gone := f.sleeper("twin")
	other := f.detach(job("twin", role("Worker", 1, "idle")).set("metadata.namespace", "team"))
	f.reaches(other, "Running")
	path := f.path("state", "state.db")
	whole := f.read(path)
	f.must(os.Rename(f.write("draft.db", "junk"), path))
	defer f.write("state/state.db", whole)

	f.refused(path, [][]string{{"down", "twin"}}, id, other)
	f.equal("the job has ended", gone(), false)
}

// mountOverState runs the fixture's commands, until the test ends, in a mount
// namespace with something mounted on the state directory. It gives the path of that from outside.
func (f *fixture) mountOverState(mountArgs ...string) string {
	f.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		testhost.Unavailable(f.T, "a mount namespace needs root on Linux")
	}
	f.must(os.MkdirAll(f.path("state"), 0o700))
	keeper := f.prepare("unshare", append([]string{"--mount", "sh", "-ec", `mount "$@" state; echo mounted; exec cat`, "sh"}, mountArgs...)...)
	_, err := keeper.StdinPipe() // it ends with the tests, at the latest
	f.must(err)
	f.launch(keeper).prints("mounted\n")

	binary := f.binary
	f.Cleanup(func() { f.binary = binary })
	f.binary = f.write("tfrun-inside", fmt.Sprintf("#!/bin/sh\nexec nsenter --target %d --mount env -C '%s' '%s' \"$@\"\n", keeper.Process.Pid, f.dir, binary))
	f.must(os.Chmod(f.binary, 0o755))
	return fmt.Sprintf("/proc/%d/root%s", keeper.Process.Pid, f.path("state"))
}

func TestReadOnlyStateDirectory(t *testing.T) {
	onBoth(t, func(f *fixture) {
		id, gone := f.sleeper("sleeper")
		f.killSupervisor(id)
		state := f.mountOverState("-o", "bind,ro", "state")
		f.equal("live runs", f.ps(), []string{id})
		f.refused(state+"/state.db", [][]string{f.anotherUp(), {"suspend", id}, {"down", "sleeper"}}, "read-only", "writable")
		f.equal("the job has ended", gone(), true)
	})
}

func TestFullDisk(t *testing.T) {
	onBoth(t, func(f *fixture) {
		state := f.mountOverState("-t", "tmpfs", "-o", "size=1m", "tmpfs")
		fill := func() {
			if err := os.WriteFile(state+"/ballast", make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
				f.Fatalf("filling the disk: %v", err)
			}
		}
		fill()
		f.contains(f.run(4, f.anotherUp()...).stderr, "no space left", "--state-dir")
		f.equal("there is a store", exists(state+"/state.db"), false)
		f.must(os.Remove(state + "/ballast"))

		id, gone := f.sleeper("sleeper")
		fill()
		f.refused(state+"/state.db", [][]string{f.anotherUp()}, "no space left", "--state-dir")
		f.equal("live runs", f.ps(), []string{id})
		f.contains(f.run(4, "down", "sleeper").stderr, "full", "removed all the same")
		f.equal("the job has ended", gone(), true)

		f.must(os.Remove(state + "/ballast"))
		f.ok("down", id)
		f.ok(f.anotherUp()...)
	})
}
