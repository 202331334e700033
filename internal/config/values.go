package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Duration is a length of time written with its unit.
type Duration time.Duration

// UnmarshalText reads forms such as 10s and 1m30s.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(string(text), " ", "")))
	if err != nil || parsed < time.Millisecond || parsed > 7*24*time.Hour {
		return fmt.Errorf("%q is not a length of time from 1ms to 168h; write it with a unit no larger than hours, such as 10s, 5m or 24h", text)
	}
	*d = Duration(parsed)
	return nil
}

// MarshalText writes the form that UnmarshalText reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.D().String()), nil }

// D converts to the standard library's type.
func (d Duration) D() time.Duration { return time.Duration(d) }

// Bytes is an amount of data.
type Bytes uint64

// UnmarshalText reads forms such as 100MB and 1GiB.
func (b *Bytes) UnmarshalText(text []byte) error {
	parsed, err := humanize.ParseBytes(string(text))
	if err != nil || parsed < 1000 || parsed > 1<<40 {
		return fmt.Errorf("%q is not a size from 1kB to 1TB; write it with a unit, such as 100MB", text)
	}
	*b = Bytes(parsed)
	return nil
}

// MarshalText writes the form that UnmarshalText reads.
func (b Bytes) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%d", uint64(b)), nil }

func oneOf[T ~string](target *T, text []byte, choices ...T) error {
	value := T(strings.ToLower(string(text)))
	if slices.Contains(choices, value) {
		*target = value
		return nil
	}
	var names []string
	for _, choice := range choices {
		if choice != "" {
			names = append(names, string(choice))
		}
	}
	if near := nearest(string(value), names); near != "" {
		return fmt.Errorf("%q is not available; did you mean %q?", text, near)
	}
	return fmt.Errorf("%q is not available; choose from: %s", text, strings.Join(names, ", "))
}

// Forward lets a local fleet reach one outside endpoint: nodes dial Host:Port and arrive at Target.
type Forward struct {
	Host   string
	Port   int
	Target string
}

// UnmarshalText reads HOST:PORT or HOST:PORT=TARGET:PORT.
func (f *Forward) UnmarshalText(text []byte) error {
	name, target, _ := strings.Cut(string(text), "=")
	host, port, err := splitEndpoint(name)
	target = cmp.Or(target, name)
	if _, _, targetErr := splitEndpoint(target); err != nil || targetErr != nil {
		return fmt.Errorf("%q is not an endpoint; write HOST:PORT, or HOST:PORT=TARGET:PORT to send it elsewhere", text)
	}
	if !hostname.MatchString(host) || host == "localhost" || net.ParseIP(host) != nil {
		return fmt.Errorf("nodes need a host name to dial in place of %q; write, for example, service.test:%d=%s", host, port, target)
	}
	*f = Forward{Host: host, Port: port, Target: target}
	return nil
}

// MarshalText writes the form that UnmarshalText reads.
func (f Forward) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%s:%d=%s", f.Host, f.Port, f.Target), nil
}

func splitEndpoint(endpoint string) (string, int, error) {
	host, digits, err := net.SplitHostPort(endpoint)
	if err != nil {
		return "", 0, err
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 || host == "" {
		return "", 0, errors.New("no host or port")
	}
	return strings.ToLower(host), int(port), nil
}
