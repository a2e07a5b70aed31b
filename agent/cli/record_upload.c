#include "agent/cli/record_upload.h"

#include "agent/base/log.h"

bool record_upload(struct exporter *exporter, const struct export_options *options,
		   const struct profile *profile)
{
	exporter_submit(exporter, profile);

	const bool delivered = exporter_flush(
		exporter, options->timeout_ns ? options->timeout_ns : DEFAULT_UPLOAD_TIMEOUT_NS);
	const struct export_stats stats = exporter_stats(exporter);

	if (delivered)
		log_message("uploaded %s",
			    profile->samples->len ? "the profile" : "no new profile");
	else if (!stats.spooled_files)
		log_message("the upload failed");
	else if (options->spool_dir)
		log_message("the upload failed; the next run with --spool %s sends what is left",
			    options->spool_dir);
	else if (stats.retries)
		log_message("the upload failed, and is given up");
	else
		log_message("the upload failed: the collector was too slow; check it, or raise "
			    "--upload-timeout");
	return delivered;
}
