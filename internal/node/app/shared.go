package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

const syncthingHome = nodeapi.AppDir + "/syncthing"

// syncthingsOwn reports whether a kept path is Syncthing's marker, or a file that it is still receiving.
func syncthingsOwn(name string) bool {
	base := path.Base(name)
	return name == nodeapi.SharedFolder+"/.stfolder" || strings.HasPrefix(base, ".syncthing.") && strings.HasSuffix(base, ".tmp")
}

// BecomeSyncthing turns this process into Syncthing, as the app's user. It gets a copy of its config, which it rewrites.
func BecomeSyncthing() error {
	if err := createKept([]string{nodeapi.SharedFolder + "/.stfolder"}); err != nil {
		return err
	}
	script := fmt.Sprintf("install --directory --owner=%s --mode=700 %s %s && install --owner=%[1]s --mode=600 %[4]s/* %[2]s",
		nodeapi.AppUser, syncthingHome, path.Dir(nodeapi.SyncthingSocket), nodeapi.SyncthingDir)
	if err := system.Stream(context.Background(), nil, nil, "sh", "-c", script); err != nil {
		return err
	}
	// STMONITORED does without the second process, whose job systemd does.
	return syscall.Exec("/usr/bin/setpriv", []string{
		"setpriv", "--reuid=" + nodeapi.AppUser, "--regid=" + nodeapi.AppUser, "--clear-groups",
		"syncthing", "serve", "--home=" + syncthingHome, "--no-browser", "--no-upgrade", "--no-default-folder", "--logflags=0",
	}, []string{"PATH=/usr/bin", "HOME=" + syncthingHome, "STMONITORED=yes", "GOMAXPROCS=" + strconv.Itoa(system.HelperThreads())})
}

func askSyncthing(ctx context.Context, path string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/rest/"+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("X-API-Key", nodeapi.SyncthingKey)
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", nodeapi.SyncthingSocket)
	}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("the file replicator does not answer: %w", err)
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(answer)
}

type folderStatus struct {
	Sequence       int64            `json:"sequence"`
	RemoteSequence map[string]int64 `json:"remoteSequence"`
	NeedTotalItems int              `json:"needTotalItems"`
	NeedBytes      int64            `json:"needBytes"`
	Error          string           `json:"error"`
}

const statusPath = "db/status?folder=shared"

// SharedPosition says how many changes to the shared files this node has recorded.
func SharedPosition(ctx context.Context, _ nodeapi.None) (progress nodeapi.SharedProgress, err error) {
	var folder folderStatus
	var self struct {
		ID string `json:"myID"`
	}
	err = wait.Until(ctx, 200*time.Millisecond, func() error {
		return errors.Join(askSyncthing(ctx, statusPath, &folder), askSyncthing(ctx, "system/status", &self))
	})
	return nodeapi.SharedProgress{Device: self.ID, Sequence: folder.Sequence}, err
}

// AwaitShared waits to have heard of that many changes from the other node, and then for those that it lacks, for
// as long as they keep coming.
func AwaitShared(ctx context.Context, other nodeapi.SharedProgress) error {
	const patience = 30 * time.Second
	fewest, heard, advanced := int64(math.MaxInt64), int64(0), time.Now()
	return wait.Until(ctx, 250*time.Millisecond, func() error {
		var folder folderStatus
		err := askSyncthing(ctx, statusPath, &folder)
		switch sequence := folder.RemoteSequence[other.Device]; {
		case err != nil:
		case sequence < other.Sequence:
			if err = errors.New(cmp.Or(folder.Error, "it has not got the list of shared files")); sequence > heard {
				heard, advanced = sequence, time.Now()
			}
		case folder.NeedTotalItems > 0:
			if err = fmt.Errorf("%d shared files have not arrived; see `primetime logs --service shared`", folder.NeedTotalItems); folder.NeedBytes < fewest {
				fewest, advanced = folder.NeedBytes, time.Now()
			}
		}
		if time.Since(advanced) > patience {
			return wait.GiveUp(err)
		}
		return err
	})
}
