/* The value of a --constant: numbers with commas between them, or a tensor's file. */
#ifndef KT_API_CONSTANT_VALUE_H
#define KT_API_CONSTANT_VALUE_H

#include "compiler/onnx/import.h"

kt_constant_reader kt_read_constant;

#endif
