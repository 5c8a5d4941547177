#ifndef STENCIL_H
#define STENCIL_H

/* Blurs with a binomial filter of 5 x 5. `input` has a border of 2 around `height` x `width`. */
void blur(float *restrict output, const float *restrict input, int width, int height);

#endif
