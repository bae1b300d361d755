package replay

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// standIn answers as kubectl would for the cascade case, and refuses any command that matches $DENY.
const standIn = `#!/bin/sh
echo "$*" >>"$DIR/calls"
shift 3
if echo "$*" | grep -Eq "$DENY"; then
	echo 'Error from server (Forbidden): User "me" cannot do that' >&2
	exit 1
fi
case "$*" in
"get tfjob.kubeflow.org cascade -o yaml") cat "$DIR/TFJob" ;;
"get events -o yaml") cat "$DIR/Event" ;;
"get pods -l training.kubeflow.org/job-name=cascade -o yaml") cat "$DIR/Pod" ;;
"get pods -l training"*metadata.name*) echo cascade-worker-0 cascade-worker-1 cascade-worker-2 cascade-worker-3 ;;
"get pods -l training"*nodeName*) echo node-1 node-1 ;;
"get pods -l training"*configMap*) echo settings kube-root-ca.crt ../outside ;;
"get pod "*containers*) echo " tensorflow" ;;
"get node node-1 -o yaml") echo "{kind: Node, metadata: {name: node-1}}" ;;
"get configmap settings -o yaml") echo "{kind: ConfigMap, metadata: {name: settings}}" ;;
logs*--previous) echo "Error from server (BadRequest): previous terminated container not found" >&2; exit 1 ;;
logs*) cat "$LOGS/$2.log" ;;
*) echo "Error from server (NotFound)" >&2; exit 1 ;;
esac
`

func TestCollectScript(t *testing.T) {
	logs, err := filepath.Abs(recorded + "/cascade/logs")
	must(t, err)
	for deny, missing := range map[string]string{
		"^$": "[]", "^logs": "logs of worker-2", "kubeflow.org cascade": "the job object", "events|node ": "events", "^get pod": "pod of worker-2", ".": "",
	} {
		t.Run("denying "+deny, func(t *testing.T) {
			files := map[string]string{"kubectl": standIn}
			for _, kind := range []string{"TFJob", "Pod", "Event"} {
				files[kind] = list(ofKind(items(t, "cascade"), kind))
			}
			dir := write(t, files)
			must(t, os.Chmod(dir+"/kubectl", 0o755))
			cmd := exec.Command("../../examples/collect.sh", "default", "cascade", dir+"/my dump")
			cmd.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "DIR=" + dir, "LOGS=" + logs, "DENY=" + deny}
			output, err := cmd.CombinedOutput()
			lacks(t, read(t, dir, "calls"), "secret", "outside", "kube-root-ca")
			if deny != "^$" {
				contains(t, string(output), "going on without", "Forbidden")
			}
			if deny == "." {
				equal(t, "the exit code", cmd.ProcessState.ExitCode(), 2)
				return
			}
			must(t, err)
			report := open(t, dir+"/my dump").Report
			equal(t, "the first failure", brief(report.FirstFailure), "worker-2 1 Error")
			if contains(t, fmt.Sprint(report.Missing), missing); deny == "^$" {
				contains(t, read(t, dir, "my dump/configmap-settings.yaml"), "ConfigMap")
			}
		})
	}
}
