package e2e

import (
	"strings"
	"testing"
)

func TestVolumesFromObjects(t *testing.T) {
	f := onDocker(t)
	config := f.object("ConfigMap", "config", "data: {rate: \"0.1\\n\", run.sh: \"#!/bin/sh\\necho script\\n\"}\nbinaryData: {blob: AP8K}")
	token := f.object("Secret", "token", `stringData: {key: "opensesame\n"}`)
	worker := role("Worker", 1, `cat /config/rate; /config/run.sh; od -An -tx1 /config/blob | xargs
		cat /secret/key; stat -Lc '%a %g' /secret/key; stat -fc %T /secret
		cd /all; cat deep/rate key; cat name; echo; cat /about/memory; echo; grep replica-index /about/labels
		cat /etc/rate; ls /etc/passwd; ls /optional
		for dir in /config /secret /all /about; do touch $dir/new 2>/dev/null && echo $dir is writable; done; true`).
		limit("memory", "64Mi").
		pod(`securityContext: {runAsUser: 1000, fsGroup: 2000}, volumes: [
			{name: config, configMap: {name: config, defaultMode: 0755}},
			{name: secret, secret: {secretName: token, defaultMode: 0400}},
			{name: optional, configMap: {name: absent, optional: true}},
			{name: about, downwardAPI: {items: [
				{path: labels, fieldRef: {fieldPath: metadata.labels}},
				{path: memory, resourceFieldRef: {containerName: tensorflow, resource: limits.memory, divisor: 1Mi}}]}},
			{name: all, projected: {sources: [
				{configMap: {name: config, items: [{key: rate, path: deep/rate}]}},
				{secret: {name: token}},
				{downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}]}}]`).
		container(`volumeMounts: [{name: config, mountPath: /config}, {name: secret, mountPath: /secret}, {name: optional, mountPath: /optional},
			{name: about, mountPath: /about}, {name: all, mountPath: /all}, {name: config, mountPath: /etc/rate, subPath: rate}]`)
	files := job("files", worker)

	f.contains(f.up(2, files, token).stderr, "ConfigMap", `config`, "kubectl")
	f.contains(f.up(2, files, config).stderr, "Secret", `token`, "kubectl")
	f.equal("runs", f.ps("-a"), []string{})

	f.up(0, files, config, token)
	f.logIs("files", "worker-0", "0.1", "script", "00 ff 0a", "opensesame", "440 2000", "tmpfs",
		"0.1", "opensesame", "files-worker-0", "64", `training.kubeflow.org/replica-index="0"`, "0.1", "/etc/passwd")
}

func TestEmptyDirs(t *testing.T) {
	f := onDocker(t)
	const mounts = `volumeMounts: [{name: fast, mountPath: /dev/shm}, {name: disk, mountPath: /disk}`
	workers := role("Worker", 2, `if first $REPLICA; then echo again >>/dev/shm/note; exit 1; fi
		cat /dev/shm/note; df -k /dev/shm | awk 'NR == 2 { print $1, $2 }'
		echo part >/part/file; cat /disk/parts/$REPLICA/file; ls /disk/parts`).
		restart("OnFailure").
		before("fill", `echo $REPLICA >>/dev/shm/note`, mounts+"]").
		pod(`securityContext: {runAsUser: 1000}, volumes: [{name: fast, emptyDir: {medium: Memory, sizeLimit: 100Mi}}, {name: disk, emptyDir: {}}]`).
		container(mounts + `, {name: disk, mountPath: /part, subPathExpr: parts/$(REPLICA)}]`)
	f.up(0, job("scratch", workers).set("spec.successPolicy", "AllWorkers"))
	for _, name := range []string{"worker-0", "worker-1"} {
		f.logIs("scratch", name, name, "again", "tmpfs 102400", "part", name)
	}
}

func TestPathsStayInTheirVolume(t *testing.T) {
	f := onDocker(t)
	config := f.object("ConfigMap", "config", "data: {rate: fast}")
	for field, worker := range map[string]*replicaSpec{
		"subPath":     role("Worker", 1, "true").container(`volumeMounts: [{name: gates, mountPath: /up, subPath: ../state}]`),
		"subPathExpr": role("Worker", 1, "true").container(`env: [{name: UP, value: ..}], volumeMounts: [{name: gates, mountPath: /up, subPathExpr: $(UP)/state}]`),
		"path":        role("Worker", 1, "true").pod(`volumes: [{name: config, configMap: {name: config, items: [{key: rate, path: ../rate}]}}]`),
	} {
		f.contains(f.up(2, job("outside", worker), config).stderr, field)
	}
	f.equal("runs", f.ps("-a"), []string{})
}

func TestClaims(t *testing.T) {
	onBoth(t, func(f *fixture) {
		worker := role("Worker", 1, `echo run >>$OUT/runs; wc -l <$OUT/runs; cat $DATA/input`).
			pod(`volumes: [{name: out, persistentVolumeClaim: {claimName: models}}, {name: corpus, nfs: {server: storage.invalid, path: /corpus}}]`).
			container(`env: [{name: OUT, value: /out}, {name: DATA, value: /data}],
				volumeMounts: [{name: out, mountPath: /out, subPath: mnist}, {name: corpus, mountPath: /data}]`)
		if f.host != nil {
			worker.pod(`securityContext: {runAsUser: 1000}`)
		}
		f.write("corpus/input", "samples\n")
		claims := job("claims", worker)

		printed := f.matches(f.up(0, claims, "--claim", "corpus=corpus").stderr, `models is kept in (\S+),`)[0]
		f.ok("rm", "claims")
		f.up(0, claims, "--claim", "corpus=corpus")
		f.logIs("claims", "worker-0", "2", "samples")
		f.equal("the default directory's file", f.read(printed+"/mnist/runs"), strings.Repeat("run\n", 2))

		f.up(0, claims, "--claim", "corpus=corpus", "--claim", "models=mine", "--user", "0")
		f.equal("the chosen directory's file", f.read(f.path("mine/mnist/runs")), "run\n")
		f.contains(f.up(2, claims, "--claim", "modles=mine").stderr, "modles", "models")
	})
}
