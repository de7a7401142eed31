// Consumes with franz-go. Reads its options as JSON and prints a JSON line for each record or error.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type login struct{ Mechanism, Username, Password, Token string }

type options struct {
	Bootstrap, Topic, Group, GroupProtocol, Isolation string
	Count, TimeoutMs                                  int
	Partition                                         *int32
	FromOffset, FromTimestamp                         *int64
	Sasl                                              *login
	TLS                                               *struct{ CaFile, CertFile, KeyFile string }
}

var out = json.NewEncoder(os.Stdout)

func report(err error) { out.Encode(map[string]string{"error": err.Error()}) }

// complaints keeps the last logged failure: franz-go retries some, such as a refused login, without returning them.
type complaints struct{ last atomic.Pointer[string] }

func (*complaints) Level() kgo.LogLevel { return kgo.LogLevelError }

func (c *complaints) Log(level kgo.LogLevel, message string, fields ...any) {
	if level == kgo.LogLevelError {
		text := fmt.Sprint(message, " ", fields)
		c.last.Store(&text)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		report(err)
		os.Exit(1)
	}
	return value
}

func mechanism(l *login) sasl.Mechanism {
	switch l.Mechanism {
	case "PLAIN":
		return plain.Auth{User: l.Username, Pass: l.Password}.AsMechanism()
	case "SCRAM-SHA-256":
		return scram.Auth{User: l.Username, Pass: l.Password}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		return scram.Auth{User: l.Username, Pass: l.Password}.AsSha512Mechanism()
	}
	return oauth.Auth{Token: l.Token}.AsMechanism()
}

func settings(o options) []kgo.Opt {
	start := kgo.NewOffset().AtStart()
	if o.FromOffset != nil {
		start = kgo.NewOffset().At(*o.FromOffset)
	} else if o.FromTimestamp != nil {
		start = kgo.NewOffset().AfterMilli(*o.FromTimestamp)
	}
	opts := []kgo.Opt{kgo.SeedBrokers(o.Bootstrap), kgo.FetchMaxWait(500 * time.Millisecond), kgo.DisableClientMetrics()}
	if o.Partition != nil {
		opts = append(opts, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{o.Topic: {*o.Partition: start}}))
	} else {
		opts = append(opts, kgo.ConsumeTopics(o.Topic), kgo.ConsumeResetOffset(start))
	}
	if o.Group != "" {
		opts = append(opts, kgo.ConsumerGroup(o.Group), kgo.DisableAutoCommit())
	}
	if o.Isolation == "read_committed" {
		opts = append(opts, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if o.Sasl != nil {
		opts = append(opts, kgo.SASL(mechanism(o.Sasl)))
	}
	if o.TLS != nil {
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(o.TLS.CaFile)))
		if o.TLS.CertFile != "" {
			config.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(o.TLS.CertFile, o.TLS.KeyFile))}
		}
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	return opts
}

func printRecord(record *kgo.Record) {
	headers := [][]any{}
	for _, header := range record.Headers {
		headers = append(headers, []any{header.Key, header.Value})
	}
	out.Encode(map[string]any{
		"partition": record.Partition, "offset": record.Offset, "timestamp": record.Timestamp.UnixMilli(),
		"key": record.Key, "value": record.Value, "headers": headers,
	})
}

func main() {
	var o options
	must(0, json.NewDecoder(os.Stdin).Decode(&o))
	var logged complaints
	client := must(kgo.NewClient(append(settings(o), kgo.WithLogger(&logged))...))
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(o.TimeoutMs)*time.Millisecond)
	defer cancel()

	remaining := o.Count
	for remaining > 0 && ctx.Err() == nil {
		fetches := client.PollRecords(ctx, remaining)
		fetches.EachRecord(printRecord)
		remaining -= fetches.NumRecords()
		fetches.EachError(func(_ string, _ int32, err error) {
			if ctx.Err() == nil {
				report(err)
			}
			var refusal *kerr.Error
			if errors.As(err, &refusal) && !refusal.Retriable {
				cancel()
			}
		})
	}
	if last := logged.last.Load(); remaining > 0 && last != nil {
		report(errors.New(*last))
	}
	if o.Group != "" && remaining < o.Count {
		if err := client.CommitUncommittedOffsets(context.Background()); err != nil {
			report(err)
		}
	}
}
