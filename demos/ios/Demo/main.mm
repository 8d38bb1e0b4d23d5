// One screen: the model's answer for its bundled sample, or for a picked photo if it classifies images.
// All that touches TensorFlow is in Core/.

#import <UIKit/UIKit.h>

#include "../Core/classifier.h"
#include "../Core/model.h"

// Scales the whole image to the model's size, upright. Transparent parts become black.
static std::vector<uint8_t> Pixels(UIImage *image, int width, int height) {
  std::vector<uint8_t> rgba(4 * width * height);
  CGColorSpaceRef colours = CGColorSpaceCreateDeviceRGB();
  CGContextRef context = CGBitmapContextCreate(rgba.data(), width, height, 8, 4 * width, colours,
                                               (uint32_t)kCGImageAlphaNoneSkipLast);
  CGContextTranslateCTM(context, 0, height);
  CGContextScaleCTM(context, 1, -1);
  UIGraphicsPushContext(context);
  [image drawInRect:CGRectMake(0, 0, width, height)];
  UIGraphicsPopContext();
  CGContextRelease(context);
  CGColorSpaceRelease(colours);
  return rgba;
}

@interface Screen : UIViewController <UIImagePickerControllerDelegate, UINavigationControllerDelegate>
@end

@implementation Screen {
  opkiln::Model _model;
  opkiln::Classifier _classifier;
  dispatch_queue_t _queue;  // The model is used only here, off the main thread.
  UIImageView *_picture;
  UILabel *_answer;
}

- (void)viewDidLoad {
  [super viewDidLoad];
  _queue = dispatch_queue_create("model", DISPATCH_QUEUE_SERIAL);
  _picture = [UIImageView new];
  _picture.contentMode = UIViewContentModeScaleAspectFit;
  _answer = [UILabel new];
  _answer.numberOfLines = 0;
  _answer.textAlignment = NSTextAlignmentCenter;
  _answer.textColor = UIColor.blackColor;
  UIButton *pick = [UIButton buttonWithType:UIButtonTypeSystem];
  [pick setTitle:@"Pick a photo" forState:UIControlStateNormal];
  [pick addTarget:self action:@selector(pickPhoto) forControlEvents:UIControlEventTouchUpInside];

  UIStackView *column = [[UIStackView alloc] initWithArrangedSubviews:@[ _picture, _answer, pick ]];
  column.axis = UILayoutConstraintAxisVertical;
  column.distribution = UIStackViewDistributionFillEqually;
  column.frame = CGRectInset(self.view.bounds, 20, 60);
  column.autoresizingMask = UIViewAutoresizingFlexibleWidth | UIViewAutoresizingFlexibleHeight;
  self.view.backgroundColor = UIColor.whiteColor;
  [self.view addSubview:column];

  NSString *folder = [NSBundle.mainBundle.resourcePath stringByAppendingPathComponent:@"Model"];
  const bool classifies = _classifier.Load(folder.UTF8String);
  pick.hidden = _picture.hidden = !classifies;
  dispatch_async(_queue, ^{
    opkiln::Tensors outputs;
    tensorflow::Status status = self->_model.Load(folder.UTF8String);
    if (status.ok()) status = self->_model.RunSample(folder.UTF8String, &outputs);
    if (status.ok() && classifies) {
      [self classify:[UIImage imageWithData:[NSData dataWithContentsOfFile:
                                                        [folder stringByAppendingPathComponent:@"picture"]]]];
      return;
    }
    std::string text = status.ok() ? "" : status.ToString();
    for (const auto &output : outputs) text += output.SummarizeValue(10) + "\n";
    [self show:text picture:nil];
  });
}

- (void)classify:(UIImage *)image {
  const std::vector<uint8_t> rgba = Pixels(image, _classifier.width(), _classifier.height());
  std::vector<opkiln::Guess> guesses;
  const tensorflow::Status status = _classifier.Classify(&_model, rgba.data(), 3, &guesses);
  std::string text = status.ok() ? "" : status.ToString();
  for (const auto &guess : guesses) text += guess.label + "  " + std::to_string(guess.score) + "\n";
  [self show:text picture:image];
}

- (void)show:(const std::string &)text picture:(UIImage *)image {
  NSString *answer = [NSString stringWithUTF8String:text.c_str()];
  dispatch_async(dispatch_get_main_queue(), ^{
    self->_answer.text = answer;
    self->_picture.image = image;
  });
}

- (void)pickPhoto {
  UIImagePickerController *picker = [UIImagePickerController new];
  picker.delegate = self;
  [self presentViewController:picker animated:YES completion:nil];
}

- (void)imagePickerController:(UIImagePickerController *)picker
    didFinishPickingMediaWithInfo:(NSDictionary<NSString *, id> *)info {
  [picker dismissViewControllerAnimated:YES completion:nil];
  UIImage *image = info[UIImagePickerControllerOriginalImage];
  dispatch_async(_queue, ^{
    [self classify:image];
  });
}

@end

@interface Delegate : UIResponder <UIApplicationDelegate>
@property(nonatomic, strong) UIWindow *window;
@end

@implementation Delegate

- (BOOL)application:(UIApplication *)application didFinishLaunchingWithOptions:(NSDictionary *)options {
  self.window = [[UIWindow alloc] initWithFrame:UIScreen.mainScreen.bounds];
  self.window.rootViewController = [Screen new];
  [self.window makeKeyAndVisible];
  return YES;
}

@end

int main(int argc, char *argv[]) {
  @autoreleasepool {
    return UIApplicationMain(argc, argv, nil, NSStringFromClass([Delegate class]));
  }
}
