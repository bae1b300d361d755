package e2e

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

func TestSecretValuesStayOutOfSight(t *testing.T) {
	onBoth(t, func(f *fixture) {
		const value, changed = "swordfish-4711", "marlin-0815"
		hidden := func(text string) {
			f.Helper()
			for _, v := range []string{value, changed} {
				f.lacks(text, v, base64.StdEncoding.EncodeToString([]byte(v)))
			}
		}
		secret := f.object("Secret", "login", "stringData: {password: "+value+"}")
		worker := role("Worker", 1, `echo $PASSWORD $ALL_password $URL $(cat $FILE) >$GATES/seen; mark ready; await finish
			echo "could not log in with $PASSWORD" >$LAST_WORDS; exit 1`).
			pod(`volumes: [{name: login, secret: {secretName: login}}]`).
			container(`volumeMounts: [{name: login, mountPath: /login}], envFrom: [{prefix: ALL_, secretRef: {name: login}}], env: [
				{name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}, {name: URL, value: "me:$(PASSWORD)"},
				{name: FILE, value: /login/password}, {name: BESIDE, value: "/login/$(PASSWORD)"}, {name: LAST_WORDS, value: /dev/termination-log}],
				readinessProbe: {exec: {command: [sh, -c, "echo refused $PASSWORD; exit 1"]}, timeoutSeconds: 60, failureThreshold: 1}`)
		file := f.file(job("private", worker))
		for _, format := range []string{"text", "json", "manifest"} {
			hidden(f.run(0, "plan", file, secret, "-o", format).text())
		}

		id := strings.TrimSpace(f.ok("up", "-d", file, secret))
		f.await("ready")
		f.equal("what the program got", strings.Fields(f.read(f.path("gates/seen"))), []string{value, value, "me:" + value, value})
		f.until("the probe's event", func() bool { return strings.Contains(f.ok("events", id), "refused") })
		hidden(fmt.Sprint(f.processes()))
		if f.host != nil {
			hidden(f.docker("ps", "--no-trunc", "--filter", "label=tfrun.run="+id, "--format", "{{.Labels}} {{.Command}}"))
			hidden(f.docker("volume", "ls", "--filter", "label=tfrun.run="+id, "--format", "{{.Labels}}"))
		}
		stored, err := os.Stat(f.path("state/live", id+".secrets"))
		f.must(err)
		f.equal("the secrets file's mode", stored.Mode(), fs.FileMode(0o600))

		f.object("Secret", "login", "stringData: {password: "+changed+"}")
		refusal := f.run(2, "up", file, secret).text()
		f.contains(refusal, "Secret login")
		hidden(refusal)

		f.mark("finish")
		hidden(f.run(1, "wait", id).text())
		f.contains(f.lastWords(id)["worker-0"], "could not log in with")
		for _, command := range []string{"status", "events"} {
			hidden(f.ok(command, id) + f.ok(command, id, "-o", "json"))
		}
		f.nothingLeft()
		f.must(filepath.WalkDir(f.path("state"), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && strings.Contains(f.read(path), value) {
				f.Errorf("%s has the value", path)
			}
			return err
		}))
	})
}

func TestPullSecrets(t *testing.T) {
	f := onDocker(t)
	const registry, password = "127.0.0.1:5001", "halibut-1234"
	const image = registry + "/private:1"
	users, err := exec.Command("htpasswd", "-Bbn", "me", password).Output()
	if err != nil {
		testhost.Unavailable(t, "a registry with users needs htpasswd")
	}
	f.startRegistry(registry, fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}", f.write("users", string(users))))
	login := func(password string) string {
		return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry, base64.StdEncoding.EncodeToString([]byte("me:"+password)))
	}
	f.buildImage(image, "ENV EDITION=private")
	f.docker("--config", filepath.Dir(f.write("publisher/config.json", login(password))), "push", image)
	f.docker("rmi", image)
	secret := func(password string) string {
		return f.object("Secret", "registry", "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: '"+login(password)+"'}")
	}
	private := job("private", role("Worker", 1, "echo $EDITION").image(image).pod("imagePullSecrets: [{name: registry}]"))

	// As on a cluster, a pull secret that is missing doesn't stop the pull from being tried.
	f.contains(f.up(4, private).stderr, image, "docker login")
	f.contains(f.up(4, private, secret("wrong")).stderr, image)
	f.lacks(f.up(0, private, secret(password)).text()+f.read(f.path("state/state.db")), password, login(password))
	f.logIs("private", "worker-0", "private")
}
