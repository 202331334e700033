// Package aws drives Amazon EC2.
package aws

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/stacks/cloud"
)

const defaultDiskGB = 40

type driver struct {
	ec2     *ec2.Client
	pricing *pricing.Client
	quotas  *servicequotas.Client
	region  string
	diskGB  int
	owner   stacks.Owner

	buckets   cloud.Memo[string, *rate.Limiter]
	images    cloud.Memo[string, types.Image]
	offerings cloud.Memo[string, []string]
	rates     cloud.Memo[string, float64]
	// Prepare sets these.
	subnets     map[string]string // by zone
	all, public string            // security groups
}

// Open reads the SDK's usual environment and files, and calls nothing yet.
func Open(settings config.Provider, owner stacks.Owner) cloud.Driver {
	d := &driver{region: settings.Region, diskGB: cmp.Or(settings.Disk, defaultDiskGB), owner: owner}
	shared, unusable := awsconfig.LoadDefaultConfig(context.Background(), awsconfig.WithRegion(settings.Region),
		awsconfig.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(30*time.Second)))
	shared.Retryer = retrying(retry.DefaultRetryables...)
	pace := middleware.FinalizeMiddlewareFunc("Pace", func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (out middleware.FinalizeOutput, _ middleware.Metadata, err error) {
		if err := d.bucket(ctx).Wait(ctx); err != nil {
			return out, middleware.Metadata{}, err
		}
		return next.HandleFinalize(ctx, in)
	})
	shared.APIOptions = append(shared.APIOptions, func(stack *middleware.Stack) error {
		if unusable != nil {
			return cloud.Refuse("cannot read the AWS config: %w", unusable)
		}
		return stack.Finalize.Add(pace, middleware.After)
	})
	d.ec2, d.quotas = ec2.NewFromConfig(shared), servicequotas.NewFromConfig(shared)
	d.pricing = pricing.NewFromConfig(shared, func(o *pricing.Options) { o.Region = "us-east-1" }) // it has every region's prices
	return d
}

// bucket is a little under EC2's own, of which each call has one.
func (d *driver) bucket(ctx context.Context) *rate.Limiter {
	operation := awsmiddleware.GetOperationName(ctx)
	limiter, _ := d.buckets.Get(ctx, operation, func() (*rate.Limiter, error) {
		switch {
		case strings.HasPrefix(operation, "Describe"):
			return rate.NewLimiter(9, 45), nil
		case slices.Contains([]string{"RunInstances", "StartInstances", "StopInstances"}, operation):
			return rate.NewLimiter(1.9, 4), nil
		}
		return rate.NewLimiter(4.5, 45), nil
	})
	return limiter
}

func retrying(when ...retry.IsErrorRetryable) func() sdk.Retryer {
	final := retry.IsErrorRetryableFunc(func(err error) sdk.Ternary {
		if soldOut(err) { // which has the status of a server's fault
			return sdk.FalseTernary
		}
		return sdk.UnknownTernary
	})
	return func() sdk.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts, o.MaxBackoff, o.RateLimiter, o.Retryables = 8, 5*time.Second, ratelimit.None, append([]retry.IsErrorRetryable{final}, when...)
		})
	}
}

// once is for a create that has no client token, and so may be repeated only if it was turned away unread.
func once(o *ec2.Options) {
	o.Retryer = retrying(retry.RetryableErrorCode{Codes: retry.DefaultThrottleErrorCodes})()
}

func codeOf(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

func soldOut(err error) bool {
	return codeOf(err) == "InsufficientInstanceCapacity" || codeOf(err) == "Unsupported"
}

var (
	unknown = regexp.MustCompile(`^(AuthFailure|InvalidClientTokenId|InvalidToken|RequestExpired|ExpiredToken.*)$`)
	denied  = regexp.MustCompile(`^(UnauthorizedOperation|AccessDenied.*)$`)
	invalid = regexp.MustCompile(`^(InvalidParameter.*|MissingParameter|InvalidBlockDeviceMapping|OperationNotPermitted|OptInRequired|Blocked|PendingVerification)$`)
)

// judge marks the errors that no repeat can cure, and adds their remedy.
func judge(err error) error {
	switch code := codeOf(err); {
	case code != "RequestLimitExceeded" && strings.HasSuffix(code, "LimitExceeded"):
		return cloud.Refuse("the AWS account's quota is used up: %w; ask for more in Service Quotas", err)
	case soldOut(err):
		return cloud.Refuse("this size is sold out in every zone: %w; choose another size", err)
	case unknown.MatchString(code):
		return cloud.Refuse("the AWS credentials are refused as wrong or expired: %w; renew them, and check this machine's clock", err)
	case denied.MatchString(code):
		return cloud.Refuse("the AWS credentials are refused: %w; give them the permissions that the manual lists", err)
	case invalid.MatchString(code):
		return cloud.Refuse("refused by AWS: %w", err)
	case code == "" && err != nil && strings.Contains(err.Error(), "get credentials"):
		return cloud.Refuse("there are no AWS credentials; set AWS_PROFILE or the access keys, or run `aws configure`: %w", err)
	}
	return cloud.Trouble("AWS", err)
}

func done[T any](_ T, err error) error { return judge(err) }

func removed[T any](_ T, err error) error {
	if strings.HasSuffix(codeOf(err), ".NotFound") {
		return nil
	}
	return judge(err)
}

type pager[Page any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*ec2.Options)) (Page, error)
}

// every reads all the pages of a list.
func every[Page, Item any](ctx context.Context, pages pager[Page], items func(Page) []Item) (all []Item, err error) {
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, judge(err)
		}
		all = append(all, items(page)...)
	}
	return all, nil
}

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

func (d *driver) ours(more ...types.Filter) []types.Filter {
	return append(more, filter("tag:"+cloud.FleetLabel, d.owner.ID))
}

// tags are given in the call that creates, so that nothing is ever without them.
func (d *driver) tags(more map[string]string, kinds ...types.ResourceType) (specifications []types.TagSpecification) {
	labels := cloud.Labels(d.owner)
	labels["Name"] = cloud.Prefix(d.owner)
	maps.Copy(labels, more)
	var tags []types.Tag
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		tags = append(tags, types.Tag{Key: &key, Value: new(labels[key])})
	}
	for _, kind := range kinds {
		specifications = append(specifications, types.TagSpecification{ResourceType: kind, Tags: tags})
	}
	return specifications
}

func tagValue(tags []types.Tag, key string) string {
	if tag := cloud.First(tags, func(tag types.Tag) bool { return sdk.ToString(tag.Key) == key }); tag != nil {
		return sdk.ToString(tag.Value)
	}
	return ""
}

func (*driver) Traits() cloud.Traits {
	// A batch is bounded by the 16 KB of user data.
	return cloud.Traits{Name: "AWS", NetworkLimit: 4000, Batch: 18, Zones: zonesUsed, AddressesMove: true}
}
