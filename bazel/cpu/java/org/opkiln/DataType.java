package org.opkiln;

/** The type of a tensor's elements, named as in the manifest. */
public enum DataType {
  FLOAT16(19, 2),
  BFLOAT16(14, 2),
  FLOAT32(1, 4),
  FLOAT64(2, 8),
  INT8(6, 1),
  INT16(5, 2),
  INT32(3, 4),
  INT64(9, 8),
  UINT8(4, 1),
  UINT16(17, 2),
  UINT32(22, 4),
  UINT64(23, 8),
  QINT8(11, 1),
  QUINT8(12, 1),
  QINT32(13, 4),
  COMPLEX64(8, 8),
  COMPLEX128(18, 16),
  BOOL(10, 1),
  STRING(7, 0),
  /** One that Java can neither feed nor read, such as a resource. */
  OTHER(0, 0);

  /** The TF_DataType. */
  final int code;

  private final int bytes;

  DataType(int code, int bytes) {
    this.code = code;
    this.bytes = bytes;
  }

  /** The bytes of one element, or 0 if that varies. */
  public int byteSize() {
    return bytes;
  }

  static DataType of(long code) {
    for (DataType dtype : values()) {
      if (dtype.code == code) {
        return dtype;
      }
    }
    return OTHER;
  }
}
