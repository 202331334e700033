package schedule

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestTicksAcrossChangesOfTheClocks(t *testing.T) {
	const back, forward, ordinary = "2027-11-07", "2027-03-14", "2027-03-07" // all Sundays
	for _, c := range []struct{ zone, day, expression, want string }{
		{"America/Chicago", back, "30 1 * * *", "01:30 CDT"},
		{"America/Chicago", back, "0 2 * * *", "02:00 CST"},
		{"America/Chicago", back, "0,59 1 * * *", "01:00 CDT, 01:59 CDT"},
		{"America/Chicago", back, "30 * * * *", "00:30 CDT, 01:30 CDT, 01:30 CST, 02:30 CST, 03:30 CST"},
		{"America/Chicago", forward, "30 2 * * *", "03:00 CDT"},
		{"America/Chicago", forward, "30 * * * *", "00:30 CST, 01:30 CST, 03:30 CDT"},
		{"Asia/Kathmandu", ordinary, "@daily", "00:00 +0545"},
		{"UTC", ordinary, "0 1 * * 7", "01:00 UTC"},
		{"UTC", ordinary, "0 1 * * 5-7", "01:00 UTC"},
		{"UTC", ordinary, "0 1 * * MON", ""},
	} {
		zone, _ := time.LoadLocation(c.zone)
		parsed, err := Parse(c.expression)
		if err != nil {
			t.Fatal(err)
		}
		var ticks []string
		for tick, _ := time.ParseInLocation(time.DateOnly, c.day, zone); tick.Hour() < 4; tick = tick.Add(time.Minute) {
			if parsed.Due(tick, zone) {
				ticks = append(ticks, tick.Format("15:04 MST"))
			}
		}
		if got := strings.Join(ticks, ", "); got != c.want {
			t.Errorf("%q on %s in %s: got %q, want %q", c.expression, c.day, c.zone, got, c.want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, expression := range []string{"", "* * * *", "* * * * * *", "61 * * * *", "@every 1m", "0 0 30 2 *", "TZ=UTC * * * * *", "CRON_TZ=UTC"} {
		if _, err := Parse(expression); err == nil {
			t.Errorf("%q was accepted", expression)
		}
	}
}
