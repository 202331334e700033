// Package steward keeps a balancer's certificate fresh, and the site's DNS on the balancers that answer.
package steward

import (
	"context"
	"log"
	"net"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

const (
	round = 2 * time.Second
	// deadAfter is long enough for HAProxy to be restarted.
	deadAfter = 3 * round
	// recheck is far within Cloudflare's limit of calls.
	recheck = time.Minute
)

func readConfig() (nodeapi.StewardConfig, error) {
	return system.ReadJSON[nodeapi.StewardConfig](nodeapi.StewardFile)
}

// Run does whichever of the two jobs the fleet needs.
func Run(ctx context.Context) error {
	config, err := readConfig()
	if err != nil {
		return err
	}
	if config.CDN != nil {
		go tendDNS(ctx, config)
	}
	for config.ACME != nil && ctx.Err() == nil {
		if err := tendCertificate(ctx, config); err != nil && ctx.Err() == nil {
			log.Printf("certificate: %v", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(round):
		}
	}
	<-ctx.Done()
	return nil
}

func answers(ctx context.Context, address string) bool {
	conn, err := (&net.Dialer{Timeout: round / 2}).DialContext(ctx, "tcp", net.JoinHostPort(address, "80"))
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// tendDNS publishes this balancer, and withdraws those that do not answer where visitors would look for them.
func tendDNS(ctx context.Context, config nodeapi.StewardConfig) {
	client, self := config.CDN.Open(nil), config.Balancers[config.Self]
	heard := slices.Repeat([]time.Time{time.Now()}, len(config.Balancers))
	var withdrawn []string
	var tended time.Time
	for moment := range time.Tick(round / 2) {
		alive, _ := wait.Map(config.Balancers, func(balancer nodeapi.BalancerPlace) (bool, error) {
			if balancer == self {
				return answers(ctx, self.Private), nil
			}
			return answers(ctx, balancer.Public), nil
		})
		var dead []string
		for i, balancer := range config.Balancers {
			if alive[i] {
				heard[i] = moment
			} else if moment.Sub(heard[i]) > deadAfter {
				dead = append(dead, balancer.Public)
			}
		}
		// They take turns, so that two which cannot see each other never both go at once.
		ownTurn := int(time.Now().Unix()/int64(round.Seconds()))%len(config.Balancers) == config.Self
		if !alive[config.Self] || !ownTurn || slices.Equal(dead, withdrawn) && time.Since(tended) < recheck {
			continue
		}
		if err := client.Tend(ctx, []string{self.Public}, dead); err != nil {
			log.Printf("DNS: %v", err)
			time.Sleep(5 * round)
			continue
		}
		if !slices.Equal(dead, withdrawn) {
			log.Printf("DNS: the balancers that do not answer are now %v", dead)
		}
		withdrawn, tended = dead, time.Now()
	}
}
