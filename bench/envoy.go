package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	servicev3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sentinel/sentinel/internal/testenv/envoypeer"
	"github.com/sentinel/sentinel/internal/testenv/launch"
)

const (
	envoyCallerCount = 64
	envoyKeyCount    = 10_000
	envoyDomainFile  = `
domain: bench
descriptors:
  - {key: user, rate_limit: {unit: hour, requests_per_unit: 1000000000}}
  - {key: organisation, rate_limit: {unit: minute, requests_per_unit: 1000000000}}
  - {key: address, rate_limit: {unit: second, requests_per_unit: 1000000000}}
`
	envoySentinelFile = `
app: {redis_url: "redis://%s", redis_timeout_ms: 10000}
envoy: {listen: %q, config_directory: %q}
`
)

var envoyRows = []struct {
	name           string
	descriptorKeys []string
	target         float64
}{
	{"One descriptor", []string{"user"}, 2},
	{"Three descriptors", []string{"user", "organisation", "address"}, 0},
}

func runEnvoySuite(b *bench) error {
	if b.envoyPeerPath == "" {
		fmt.Println("\nThe envoy suite is skipped: -envoy-ratelimit does not name a binary of envoyproxy/ratelimit.")
		return nil
	}
	directory, err := os.MkdirTemp("", "sentinel-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	if err := os.WriteFile(filepath.Join(directory, "bench.yaml"), []byte(envoyDomainFile), 0o600); err != nil {
		return err
	}
	redisAddress, stopRedis, err := startRedis()
	if err != nil {
		return err
	}
	defer stopRedis()

	peerAddress, err := launch.FreeAddress()
	if err != nil {
		return err
	}
	peer := envoypeer.NewCommand(b.envoyPeerPath, directory, peerAddress, redisAddress)
	if err := peer.Start(); err != nil {
		return err
	}
	defer func() {
		_ = peer.Process.Kill()
		_ = peer.Wait()
	}()
	sentinelAddress, err := launch.FreeAddress()
	if err != nil {
		return err
	}
	_, stopSentinel, err := startSentinel(map[string]string{"sentinel.yaml": fmt.Sprintf(envoySentinelFile, redisAddress, sentinelAddress, directory)})
	if err != nil {
		return err
	}
	defer stopSentinel()
	emptyAddress, stopEmpty, err := startRole("empty-grpc", nil)
	if err != nil {
		return err
	}
	defer stopEmpty()
	return b.compareEnvoyServices([]string{"envoyproxy/ratelimit", "Empty handler", "Sentinel"}, peerAddress, emptyAddress, sentinelAddress)
}

// compareEnvoyServices prints the rate of the service at each of addresses, and the ratio of the last to
// the first.
func (b *bench) compareEnvoyServices(names []string, addresses ...string) error {
	clients := make([]servicev3.RateLimitServiceClient, len(addresses))
	for i, address := range addresses {
		// Like Envoy, the client has static flow-control windows.
		conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
			grpc.WithStaticStreamWindowSize(1<<24), grpc.WithStaticConnWindowSize(1<<24))
		if err != nil {
			return err
		}
		defer conn.Close()
		clients[i] = servicev3.NewRateLimitServiceClient(conn)
		ctx, cancel := context.WithTimeout(b.ctx, 30*time.Second)
		err = callEnvoyService(ctx, clients[i], newEnvoyRequest([]string{"user"}, newTenants(1)), grpc.WaitForReady(true))
		cancel()
		if err != nil {
			return fmt.Errorf("%s did not start: %w", names[i], err)
		}
	}
	printTable("Envoy's rate limit protocol on Redis, 64 callers, 10,000 keys, in thousand calls per second",
		append(append([]string{"Request"}, names...), "Sentinel ÷ peer")...)
	values := newTenants(envoyKeyCount)
	for _, row := range envoyRows {
		if !b.isRowSelected(row.name) {
			continue
		}
		candidates := make([]candidate, len(clients))
		for i, client := range clients {
			candidates[i] = candidate{names[i], func(int) error {
				return callEnvoyService(context.Background(), client, newEnvoyRequest(row.descriptorKeys, values))
			}}
		}
		rates, err := b.compareRates(envoyCallerCount, candidates...)
		if err != nil {
			return err
		}
		printRow(append(formatRateCells(row.name, rates), formatRatio(rates[len(rates)-1], rates[0], row.target))...)
	}
	return nil
}

func newEnvoyRequest(descriptorKeys []string, values tenants) *servicev3.RateLimitRequest {
	request := &servicev3.RateLimitRequest{Domain: "bench", Descriptors: make([]*commonv3.RateLimitDescriptor, len(descriptorKeys))}
	for i, key := range descriptorKeys {
		request.Descriptors[i] = &commonv3.RateLimitDescriptor{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: key, Value: values.pickRandom()}}}
	}
	return request
}

func callEnvoyService(ctx context.Context, client servicev3.RateLimitServiceClient, request *servicev3.RateLimitRequest, options ...grpc.CallOption) error {
	response, err := client.ShouldRateLimit(ctx, request, options...)
	if err != nil {
		return err
	}
	if statuses := response.GetStatuses(); len(statuses) == 0 || statuses[0].GetLimitRemaining() == 0 {
		return errors.New("the call was denied or matched no limit")
	}
	return nil
}

// emptyEnvoyService returns a constant response, which measures grpc-go with its default options.
type emptyEnvoyService struct{ response *servicev3.RateLimitResponse }

func (s emptyEnvoyService) ShouldRateLimit(context.Context, *servicev3.RateLimitRequest) (*servicev3.RateLimitResponse, error) {
	return s.response, nil
}

func serveEmptyGRPC(listener net.Listener, _ []string) error {
	server := grpc.NewServer()
	servicev3.RegisterRateLimitServiceServer(server, emptyEnvoyService{&servicev3.RateLimitResponse{
		OverallCode: servicev3.RateLimitResponse_OK, Statuses: []*servicev3.RateLimitResponse_DescriptorStatus{{LimitRemaining: 1}},
	}})
	return server.Serve(listener)
}
