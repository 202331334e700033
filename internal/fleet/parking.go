package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/primetime-cli/primetime/internal/bucket"
	"github.com/primetime-cli/primetime/internal/cloudflare"
	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/release"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/userfs"
)

const parkedFormat = 1

// parked is the footprint of a fleet that is gone, less its token. The site shows the CDN's page meanwhile.
type parked struct {
	Format int `json:"format"`
	footprint
}

func parkedPath(location store.Location) string {
	return filepath.Join(filepath.Dir(location.Config), release.BackupFolder, location.Name+"-"+location.Environment+".dns.json")
}

// readParked returns nil if no site is parked.
func readParked(location store.Location) (*parked, error) {
	path := parkedPath(location)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var left parked
	if err == nil {
		err = json.Unmarshal(text, &left)
	}
	if err == nil && left.Format != parkedFormat {
		err = fmt.Errorf("its format is %d, and this version reads %d", left.Format, parkedFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the replaced DNS records in %s: %w; put the file back as `down` wrote it", path, err)
	}
	return &left, nil
}

// parkedBefore returns what an earlier fleet left of this one's site. Another site's records stop the command,
// since there is one file, and parking would overwrite them.
func (f *Fleet) parkedBefore() (*parked, error) {
	left, err := readParked(f.access.Location)
	if left != nil && left.Site.Label != f.state().CDN.Site.Label {
		return nil, fmt.Errorf("%w: %s", errOtherSiteParked, left.Site.Names[0])
	}
	return left, err
}

var errOtherSiteParked = fault.Refused("an earlier `down` parked another domain, which must first be led back with `primetime dns restore`")

func removeParked(location store.Location) error { return os.Remove(parkedPath(location)) }

// inheritParked fetches the records that an earlier fleet replaced, if the site is still on that one's page.
func (f *Fleet) inheritParked(ctx context.Context, zone DNS) (inherited bool, err error) {
	state := f.state()
	if state.CDN.CutOver || !zone.parked() {
		return false, nil
	}
	return true, FetchParked(ctx, &state.Settings.Config, state.Settings.Secrets, f.access.Location)
}

func (f *Fleet) refuseWithoutParked() error {
	return fault.Refused("an earlier `down` parked the site, and the records that lead back are not here; copy %s from the project where it ran", parkedPath(f.access.Location))
}

// leaveZone ends with no record on the fleet's addresses. It reports whether the site is left parked. It goes by the
// zone, since DNS may have been led back from another machine, by hand, or by a `down` that was then interrupted.
func (f *Fleet) leaveZone(ctx context.Context, options DownOptions) (isParked bool, err error) {
	if f.state().CDN == nil {
		return false, nil
	}
	lookup, cancel := context.WithTimeout(ctx, f.timeouts().Step.D())
	defer cancel()
	zone, err := f.DNS(lookup)
	if err != nil {
		return false, err
	}
	inherited, err := f.inheritParked(ctx, zone)
	if err != nil {
		return false, err
	}
	edge := *f.state().CDN
	isParked = !options.DNSBack && (inherited || edge.CutOver && !zone.ledElsewhere())
	left, err := f.parkedBefore()
	switch {
	case err != nil && (!errors.Is(err, errOtherSiteParked) || isParked && edge.CutOver):
		return false, err
	case inherited && left == nil && options.DNSBack:
		return false, f.refuseWithoutParked()
	case inherited && left == nil: // the page and its records stay, for whoever has the file
		return true, nil
	case !edge.CutOver && left != nil && !zone.ledElsewhere():
		edge.CutOver, edge.Replaced = true, left.Replaced
	}
	client, text := f.cdn(), "put the zone back as it was"
	if isParked {
		text = "show the emergency page, and take the balancers out of DNS"
	}
	return isParked, f.runStep(ctx, plan.Step{Node: "cdn", Text: text, Kind: plan.Gate, Timeout: f.timeouts().Step.D(), Run: func(ctx context.Context, _ plan.Say) error {
		if isParked {
			return f.park(ctx, client, edge, options.bucket)
		}
		if err := clearZone(ctx, client, edge.Replaced, true); err != nil {
			return err
		}
		if err := f.update((*record).noteLedBack); err != nil || left == nil {
			return err
		}
		return removeParked(f.access.Location)
	}})
}

func (f *Fleet) park(ctx context.Context, client *cloudflare.Client, edge footprint, offSite *bucket.Bucket) error {
	edge.Site.Token = ""
	text, err := json.MarshalIndent(parked{parkedFormat, edge}, "", "  ")
	if _, dirErr := f.backupDir(""); errors.Join(err, dirErr) != nil {
		return errors.Join(err, dirErr)
	}
	if err := userfs.WriteFile(parkedPath(f.access.Location), text); err != nil {
		return err
	}
	if offSite != nil {
		if err := offSite.Write(ctx, filepath.Base(parkedPath(f.access.Location)), text); err != nil {
			return err
		}
	}
	if err := client.Show(ctx, true); err != nil {
		return err
	}
	return errors.Join(client.Point(ctx, []string{cloudflare.Nowhere}, nil), clearChallenges(ctx, client))
}

// RestoreParked leads a parked site's DNS back, which needs no fleet. With everything it removes the page too.
func RestoreParked(ctx context.Context, access Access, everything bool) error {
	left, err := readParked(access.Location)
	if err != nil || left == nil {
		return err
	}
	if left.Site.Token = config.Token(); left.Site.Token == "" {
		return fault.Usage("the token went with the fleet; set %s", config.TokenVariable)
	}
	if err := clearZone(ctx, left.Site.Open(left.Detours), left.Replaced, everything); err != nil {
		return err
	}
	return removeParked(access.Location)
}

// IsParked reports whether a `down` has left the site on the CDN's page.
func IsParked(location store.Location) bool {
	_, err := os.Stat(parkedPath(location))
	return err == nil
}
