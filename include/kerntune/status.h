/* How every Kerntune function reports failure. */
#ifndef KERNTUNE_STATUS_H
#define KERNTUNE_STATUS_H

#ifdef __cplusplus
extern "C" {
#endif

#define KT_API __attribute__((visibility("default")))

/* The numbers never change. Later releases may add codes. */
typedef enum kt_code {
  KT_OK = 0,
  KT_INVALID = 1,       /* the input is wrong */
  KT_UNSUPPORTED = 2,   /* the input is valid, but this release cannot handle it */
  KT_WRONG_DEVICE = 3,  /* it was built for other hardware */
  KT_UNAVAILABLE = 4,   /* a back end, device or program is missing here */
  KT_NOT_FOUND = 5,     /* a file or a name does not exist */
  KT_IO = 6,            /* reading or writing failed */
  KT_OUT_OF_MEMORY = 7, /* on the host or on the device */
  KT_DEVICE_FAILED = 8, /* the device or its driver reported an error */
  KT_TIMED_OUT = 9,
  KT_INTERRUPTED = 10,
  KT_INTERNAL = 11, /* a bug in Kerntune */
} kt_code;

/* NULL means success. Anything else belongs to the caller, who frees it with kt_status_free. */
typedef struct kt_failure *kt_status;

KT_API kt_code kt_status_code(kt_status status);

/* One line that names the cause and the remedy; "" for success. Valid until the status is freed. */
KT_API const char *kt_status_message(kt_status status);

KT_API void kt_status_free(kt_status status);

/* Of what is told to the user without being a failure. */
typedef enum kt_severity { KT_DETAIL = 0, KT_NOTE = 1, KT_WARNING = 2 } kt_severity;

/* The release, such as "0.1.0". */
KT_API const char *kt_version(void);

#ifdef __cplusplus
}
#endif
#endif
